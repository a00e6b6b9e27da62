package cpu

import (
	"errors"
	"slices"
	"testing"

	"colep/internal/device"
)

func TestListedBinsAreThoseOfEachDraw(t *testing.T) {
	job := jobOf(twoStretches())
	job.Scores = []device.Score{{Histogram: true}, {Kind: device.Vote}, {Kind: device.APS, Histogram: true, Coarse: true}}
	images, draws := randomImages(3, job.Image), device.Draws{From: 5, To: 26}
	eachDevice(t, func(t *testing.T, d device.Device) {
		sampler, listed := must(d.Sampler(job)), job.NewStatisticsOf(len(images), draws)
		defer sampler.Close()
		if err := errors.Join(
			sampler.Sample(someNoise, images, device.Draws{From: 8, To: 26}, listed),
			sampler.Sample(someNoise, images, device.Draws{From: 5, To: 8}, listed),
		); err != nil {
			t.Fatal(err)
		}
		for nth := range draws.Len() {
			counted := job.NewStatistics(len(images))
			if err := sampler.Sample(someNoise, images, device.Draws{From: draws.From + nth, To: draws.From + nth + 1}, counted); err != nil {
				t.Fatal(err)
			}
			for i, image := range listed {
				want := make([]uint32, len(counted[i].Histograms))
				for list := range job.Histograms() * job.Classes {
					want[list*device.Bins+int(image.DrawBins[list*draws.Len()+nth])] = 1
				}
				if !slices.Equal(counted[i].Histograms, want) {
					t.Fatalf("draw %d of image %d is listed in other bins than it is counted in", draws.From+nth, i)
				}
			}
		}
		if sampler.Sample(someNoise, images, device.Draws{From: 4, To: 6}, listed) == nil {
			t.Error("a draw outside the list is accepted")
		}
	})
}
