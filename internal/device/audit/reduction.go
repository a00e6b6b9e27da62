package audit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"

	"colep/internal/device"
)

// The reduction is checked in two steps, so that rounding across a bin's edge
// raises no alarm. Single draws must lie within the reference's bounds. A call of
// many must then give exactly the total of its single draws.

// singles reduces each row of logits as the only draw of its image, and checks
// the results against the reference.
func (s *sampler) singles(logits []float32, images []device.Image) ([]device.Statistics, error) {
	one, width := device.Draws{To: 1}, s.job.Width()
	all := s.job.NewStatisticsOf(len(images), one)
	if err := s.Sampler.Reduce(logits, images, one, all); err != nil {
		return nil, err
	}
	for i, single := range all {
		for column, want := range boundsOfRow(s.job, logits[i*width:][:width], images[i].Uniform) {
			value, square := float64(single.Sums[column])/device.Unit, float64(single.Squares[column])/device.Unit
			if want.widened(1.0/device.Unit).excludes(value) || (interval{value * value, value * value}).widened(3.0/device.Unit).excludes(square) {
				return nil, s.device.refuse(fmt.Errorf("%s of one draw is %g with the square %g, and should lie between %g and %g",
					s.columnName(column), value, square, want.low, want.high))
			}
		}
	}
	return all, s.device.refuse(consistent(s.job, all, 1))
}

func (s *sampler) columnName(column int) string {
	if place := column - s.job.Leaves; place >= 0 {
		return fmt.Sprintf("score %d for class %d", place/s.job.Classes, place%s.job.Classes)
	}
	return fmt.Sprint("probability ", column)
}

// compareTotals checks a call's statistics against those of its [image][draw] rows.
func (s *sampler) compareTotals(got []device.Statistics, draws device.Draws, single func(row int) device.Statistics) error {
	for i, image := range got {
		want := s.job.NewStatisticsOf(1, image.Listed)[0]
		for draw := draws.From; draw < draws.To; draw++ {
			want.Add(device.Draws{From: draw, To: draw + 1}, single(i*draws.Len()+draw-draws.From))
		}
		if !reflect.DeepEqual(image, want) {
			return s.device.refuse(errors.New("an image's sums or bins are not those of its draws, taken one by one"))
		}
	}
	return nil
}

// madeUpDraws are a few rows of logits that differ in every column and saturate
// nothing, which real ones need not do. Each is paired with two values of Uniform.
type madeUpDraws struct {
	logits  []float32
	images  []device.Image // alternating between the two values
	singles []device.Statistics
}

const madeUpRows = 5

func (s *sampler) makeUpDraws() (_ *madeUpDraws, err error) {
	made, random := &madeUpDraws{}, rand.New(rand.NewPCG(3, 3))
	for range madeUpRows {
		row := make([]float32, s.job.Width())
		for _, head := range s.job.Heads {
			for _, column := range head.Columns {
				row[column] = min(head.Temperature, 1e6) * float32(1.5*random.NormFloat64())
			}
		}
		// These come last, since two heads may read one column.
		for _, head := range s.job.Heads {
			for i := 0; head.Activation == device.Probability && i < len(head.Columns); i++ {
				row[head.Columns[i]] = random.Float32()
			}
		}
		for _, uniform := range []float32{0.25, 0.625} {
			made.logits, made.images = append(made.logits, row...), append(made.images, device.Image{Uniform: uniform})
		}
	}
	made.singles, err = s.singles(made.logits, made.images)
	return made, err
}

// checkReduction deals the made-up rows out over a call like the real one.
func (s *sampler) checkReduction(images int, draws device.Draws, listed bool) error {
	const operations = 1 << 21
	images, draws = s.likeCall(images, draws, operations/reductionCost(s.job))
	return s.due(check{name: "reduction", listed: listed}, images*draws.Len(), func() error {
		if s.madeUp == nil {
			made, err := s.makeUpDraws()
			if err != nil {
				return err
			}
			s.madeUp = made
		}
		var dealt []int
		var logits []float32
		owners, width, random := make([]device.Image, images), s.job.Width(), rand.New(rand.NewPCG(4, 4))
		for i, row := 0, 0; i < images; i++ {
			owners[i] = s.madeUp.images[i%2]
			for range draws.Len() {
				row = (row + 1 + random.IntN(madeUpRows-1)) % madeUpRows // never that of the draw before
				dealt, logits = append(dealt, 2*row+i%2), append(logits, s.madeUp.logits[2*row*width:][:width]...)
			}
		}
		got := s.newStatistics(images, draws, listed)
		if err := s.Sampler.Reduce(logits, owners, draws, got); err != nil {
			return err
		}
		return s.compareTotals(got, draws, func(row int) device.Statistics { return s.madeUp.singles[dealt[row]] })
	})
}

// reductionCost is roughly the operations that reducing one draw takes.
func reductionCost(job *device.Job) int {
	const lanes = 8
	cost := job.Width() + job.Columns()
	for _, score := range job.Scores {
		if score.Kind != device.LAC {
			cost += job.Classes * job.Classes / lanes
		}
		for i := 0; score.Circuit != nil && i < len(score.Circuit.Instructions); i++ {
			cost += 1 + len(score.Circuit.Instructions[i].Terms)/lanes
		}
	}
	return cost
}
