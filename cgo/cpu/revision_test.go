package cpu

import (
	"fmt"
	"hash/crc32"
	"testing"

	"colep/internal/device"
	"colep/internal/network/plantest"
)

// TestOneEngineIsOneFunction guards the promise that one engine is one
// function, under any compiler. It says nothing about correctness. If results
// change on purpose, and only in rounding, record the new checksums, and in
// bf16 raise device.Revision.
func TestOneEngineIsOneFunction(t *testing.T) {
	checkRecorded(t, jobOf(gtsrbCNN(thumb, 8), smallCNN(3), plantest.ResNet(8, plantest.Padded, 1)), map[string]uint32{
		"cpu/avx2/fp32/r1":           0xfd1bcb22,
		"cpu/avx2/bf16/r2":           0x16860e3a,
		"cpu/portable-amd64/fp32/r1": 0xa2dc494b,
		"cpu/portable-arm64/fp32/r1": 0xfd1bcb22,
	})
	checkRecorded(t, jobOf(modernNet()), map[string]uint32{
		"cpu/avx2/fp32/r1":           0xfd98c674,
		"cpu/avx2/bf16/r2":           0x05165ccd,
		"cpu/portable-amd64/fp32/r1": 0x114c0e24,
	})
	checkRecorded(t, jobOf(stridedTiles()), map[string]uint32{
		"cpu/avx2/fp32/r1": 0x75e744b0,
		"cpu/avx2/bf16/r2": 0xec91561b,
	})
}

func checkRecorded(t *testing.T, job *device.Job, recorded map[string]uint32) {
	job.Scores = []device.Score{{Kind: device.APS, Histogram: true, Coarse: true}}
	eachEngine(t, func(t *testing.T, d device.Device) {
		sampler, statistics := must(d.Sampler(job)), job.NewStatistics(1)
		defer sampler.Close()
		if err := sampler.Sample(someNoise, randomImages(1, job.Image), device.Draws{To: 8}, statistics); err != nil {
			t.Fatal(err)
		}
		want, known := recorded[d.Engine().String()]
		if !known && d.Engine().Instructions != "avx2" {
			t.Skipf("nothing is recorded for %v", d.Engine())
		}
		one, counts := statistics[0], []uint32(nil)
		for class := range job.Classes {
			counts = append(counts, one.Histograms[class*device.Bins:][:len(job.Grid(job.Scores[0]).Edges)]...)
		}
		if got := crc32.ChecksumIEEE(fmt.Appendf(nil, "[{%v %v %v}]", one.Sums, one.Squares, counts)); got != want {
			t.Errorf("%v gives the checksum %#x, and %#x is recorded", d.Engine(), got, want)
		}
	})
}
