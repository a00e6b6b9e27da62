//go:build gpu

package cuda

import (
	"fmt"
	"math"
	"math/bits"
)

// block is one of the kernels of convolve_half.cu.
type block struct {
	warpsDown, warpsAcross int
	down, across           int // a warp's matrices, of 16 rows × 8 channels
	staged                 bool
	resident               int // blocks on a multiprocessor, as its registers allow
}

var (
	block16       = block{4, 1, 4, 2, false, 5}
	block32       = block{4, 1, 4, 4, false, 4}
	block64Small  = block{2, 2, 4, 4, false, 4}
	block64       = block{4, 1, 4, 8, false, 2}
	block128      = block{2, 2, 4, 8, false, 2}
	block128Plain = block{2, 2, 4, 8, true, 2}
)

func (b block) rows() int     { return 16 * b.down * b.warpsDown }
func (b block) channels() int { return 8 * b.across * b.warpsAcross }
func (b block) threads() int  { return 32 * b.warpsDown * b.warpsAcross }

func (b block) name() string {
	name := fmt.Sprintf("convolve_mma_%dx%d_%dx%d", b.rows(), b.channels(), b.warpsDown, b.warpsAcross)
	if b.staged {
		name += "_staged"
	}
	return name
}

// columnOf is the matrix, and the column in it, that computes one of a block's
// channels. A lane has two columns of each matrix, and gets a run of channels.
func (b block) columnOf(channel int) (matrix, column int) {
	run := min(2*b.across, 8)
	return channel/(4*run)*(run/2) + channel%run/2, channel/run%4*2 + channel%2
}

// sharedLimitBytes is the shared memory that a block has on every card with tensor cores.
const sharedLimitBytes = 99 << 10

// tile is how a layer is cut into blocks.
type tile struct {
	layer                  *layer
	block                  block
	samples, height, width int
	pooled                 bool
	chunkShift             int // a slice has 8 << chunkShift channels
	stages                 int
	rowGap, sampleGap      int // unused cells, which move the rows to other banks
}

func (t *tile) String() string {
	return fmt.Sprintf("%s %v→%v %d×%d/%d tile %d×%d×%d slice %d×%d %dK", t.block.name(), t.layer.in, t.layer.out, t.layer.window.H,
		t.layer.window.W, t.layer.window.StrideH, t.samples, t.height, t.width, 8<<t.chunkShift, t.stages, t.sharedBytes()>>10)
}

func (t *tile) slices() int       { return ceilDiv(t.layer.in.C, 8<<t.chunkShift) }
func (t *tile) steps() int        { return ceilDiv(t.layer.taps()<<t.chunkShift, 2) }
func (t *tile) channelTiles() int { return ceilDiv(t.layer.out.C, t.block.channels()) }
func (t *tile) tableBytes() int   { return roundUp(4*(2*t.steps()+t.cellCount()), 128) }
func (t *tile) patchBytes() int   { return roundUp(t.cellCount()*t.cellBytes(), 128) }
func (t *tile) sharedBytes() int  { return t.tableBytes() + min(t.stages, t.slices())*t.stageBytes() }

func (t *tile) perImage() int {
	return ceilDiv(t.layer.out.H, t.height) * ceilDiv(t.layer.out.W, t.width)
}

func (t *tile) stageBytes() int {
	if t.block.staged {
		return t.patchBytes() + t.steps()*32*t.block.channels()
	}
	return t.patchBytes()
}

var forceTile func(t *tile)

// chooseTile is nil if not even one window fits in shared memory.
func chooseTile(l *layer, pooled bool) *tile {
	t := tile{layer: l, block: chooseBlock(l), pooled: pooled, stages: 2}
	t.chunkShift = min(3, bits.Len(uint(l.in.C/8-1)))
	if l.taps() == 1 {
		t.stages = 3
	}
	if forceTile != nil {
		forceTile(&t)
	}
	// Wide slices need fewer barriers, but must leave room for a good patch.
	var best *tile
	for ; t.chunkShift >= 0; t.chunkShift-- {
		if shaped := t.bestShape(); shaped != nil && (best == nil || shaped.cost() < best.cost()) {
			best = shaped
		}
	}
	if best != nil {
		best.separateBanks()
	}
	return best
}

func chooseBlock(l *layer) block {
	switch {
	case l.out.C <= 16:
		return block16
	case l.out.C <= 32:
		return block32
	case l.out.C <= 64:
		return block64Small
	case l.taps() == 1:
		return block128Plain
	}
	return block128
}

func (t tile) bestShape() (best *tile) {
	rows, least := t.block.rows(), math.Inf(1)
	widthStep, heightStep := 1, 1
	if t.pooled {
		widthStep, heightStep = 8, 2
	}
	for t.width = roundUp(min(t.layer.out.W, rows), widthStep); t.width > 0; t.width -= widthStep {
		for t.height = heightStep; t.height <= min(t.layer.out.H, rows/t.width); t.height += heightStep {
			for t.samples = rows / t.width / t.height; t.samples > 1 && !t.fits(); {
				t.samples /= 2
			}
			if cost := t.cost(); t.fits() && cost < least {
				shaped := t
				best, least = &shaped, cost
			}
		}
	}
	return best
}

func (t *tile) fits() bool {
	return max(t.down().span(), t.across().span()) <= placeLimit && t.sharedBytes() <= sharedLimitBytes
}

// cost estimates a multiprocessor's cycles for one sample: the products, the
// patch's way from L2, and a barrier for each slice. It rises when shared
// memory leaves room for fewer blocks than the registers do.
func (t *tile) cost() float64 {
	const cyclesPerMatrix, bytesPerCycle, barrier, sharedPerProcessor = 1.6, 48, 60, 200 << 10
	products := cyclesPerMatrix * float64(t.steps()*t.block.rows()/16*t.block.channels()/8)
	slice := products + float64(t.patchBytes())/bytesPerCycle + barrier
	crowding := max(1, float64(t.block.resident)/float64(max(1, sharedPerProcessor/t.sharedBytes())))
	// Among equals, long rows are better for DRAM, and whole groups of eight for the banks.
	shape := 1 + 0.02/float64(t.width) + 0.001/float64(t.height) + 0.01*float64(min(1, t.width%8))
	return slice * float64(t.slices()*t.perImage()) / float64(t.samples) * math.Sqrt(crowding) * shape
}

// separateBanks adds the gaps that best trade bank conflicts against size.
func (t *tile) separateBanks() {
	best, least := *t, math.Inf(1)
	for gaps := range 64 {
		t.rowGap, t.sampleGap = gaps/8, gaps%8
		if cost := t.cost() * (1 + t.conflicts()); t.fits() && cost < least {
			best, least = *t, cost
		}
	}
	*t = best
}
