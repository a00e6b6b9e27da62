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
	block256x16        = block{4, 1, 4, 2, false, 6}
	block256x32        = block{4, 1, 4, 4, false, 4}
	block128x32        = block{4, 1, 2, 4, false, 7}
	block128x64        = block{2, 2, 4, 4, false, 4}
	block128x64Staged  = block{2, 2, 4, 4, true, 4}
	block64x64         = block{2, 2, 2, 4, false, 7}
	block64x128        = block{1, 4, 4, 4, false, 4}
	block128x128Staged = block{2, 4, 4, 4, true, 2}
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
	rowGap, sampleGap      int // unused cells, which move the rows to other banks
}

func (t *tile) String() string {
	return fmt.Sprintf("%s %v→%v %d×%d/%d tile %d×%d×%d slice %d", t.block.name(), t.layer.in, t.layer.out, t.layer.window.H,
		t.layer.window.W, t.layer.window.StrideH, t.samples, t.height, t.width, 8<<t.chunkShift)
}

func (t *tile) slices() int       { return ceilDiv(t.layer.in.C, 8<<t.chunkShift) }
func (t *tile) steps() int        { return ceilDiv(t.layer.taps()<<t.chunkShift, 2) }
func (t *tile) channelTiles() int { return ceilDiv(t.layer.out.C, t.block.channels()) }
func (t *tile) tableBytes() int   { return roundUp(4*(2*t.block.rows()+2*t.steps()+t.cellCount()), 128) }
func (t *tile) patchBytes() int   { return roundUp(t.cellCount()*t.cellBytes(), 128) }
func (t *tile) sharedBytes() int  { return t.tableBytes() + min(2, t.slices())*t.stageBytes() }

func (t *tile) perImage() int {
	return ceilDiv(t.layer.out.H, t.height) * ceilDiv(t.layer.out.W, t.width)
}

func (t *tile) stageBytes() int {
	if t.block.staged {
		return t.patchBytes() + t.steps()*32*t.block.channels()
	}
	return t.patchBytes()
}

// chooseTile is nil if not even one window fits in shared memory.
func chooseTile(l *layer, pooled bool) *tile {
	t := tile{layer: l, block: chooseBlock(l), pooled: pooled}
	t.chunkShift = min(3, bits.Len(uint(l.in.C/8-1)))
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

// chooseBlock follows timings on a Hopper card. A strided window has a large
// patch, and does better with fewer rows. A layer without a window has little
// work between barriers, too little to hide reading its weights from L2.
func chooseBlock(l *layer) block {
	strided := l.taps() > 1 && l.window.StrideH > 1 && l.in.C > 8
	switch channels := l.out.C; {
	case channels <= 16:
		return block256x16
	case channels <= 32 && strided:
		return block128x32
	case channels <= 32:
		return block256x32
	case channels <= 64 && strided:
		return block64x64
	case channels <= 64 && l.taps() == 1:
		return block128x64Staged
	case channels <= 64:
		return block128x64
	case l.taps() == 1:
		return block128x128Staged
	}
	return block64x128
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
	const mostBlocks = 1 << 20 // of one sample, for which a Divisor is exact
	return max(t.down().span(), t.across().span()) <= placeLimit && t.perImage()*t.channelTiles() <= mostBlocks &&
		t.sharedBytes() <= sharedLimitBytes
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
