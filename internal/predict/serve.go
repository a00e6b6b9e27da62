package predict

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"

	"colep/internal/input/badinput"
	"colep/internal/input/dataset"
)

// mostServedValues bounds one request, which is held in memory.
const mostServedValues = 1 << 28

// greeting is the first line that Serve writes.
type greeting struct {
	Protocol  int      `json:"protocol"`
	Classes   []string `json:"classes"`
	Method    string   `json:"method"`
	Alpha     float64  `json:"alpha"`
	Radius    float64  `json:"radius"`
	Guarantee string   `json:"guarantee"`
	Tries     int      `json:"tries"`
	Caveats   []string `json:"caveats"`
	// Takes is "images" in [0, 1], "values" in the data's own range, or "logits".
	Takes  string       `json:"takes"`
	Sigma  float64      `json:"sigma"`
	Draws  int          `json:"draws"`
	Models []readsModel `json:"models"`
	// InputColumns are the names of a table's columns, if the run has them.
	InputColumns []string `json:"input_columns,omitempty"`
}

type readsModel struct {
	File    string   `json:"file"`
	SHA256  string   `json:"sha256"`
	Columns int      `json:"columns"`
	Outputs []string `json:"outputs"`
}

type request struct {
	Shape   []int `json:"shape"`
	Explain bool  `json:"explain"`
	// Inputs is the shape of what logits were made from, which then follows them, to be checked.
	Inputs []int `json:"inputs"`

	values, inputs []float32
}

type reply struct {
	Sets        [][]int       `json:"sets,omitzero"`
	Predictions []*Prediction `json:"predictions,omitzero"`
	Error       string        `json:"error,omitempty"`
}

// Serve answers another program, in the protocol of docs/predict.md, until in or
// ctx ends. A fault in a request's array is told to the program, and ends nothing.
func (p *Predictor) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	requests, replies := bufio.NewReader(in), json.NewEncoder(out)
	if err := replies.Encode(p.greeting()); err != nil {
		return err
	}
	for {
		var next request
		received := make(chan error, 1)
		go func() { received <- next.read(requests) }() // a read cannot be cancelled
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-received:
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
		answered, err := p.reply(ctx, next)
		if errors.Is(err, badinput.Err) {
			answered = reply{Error: err.Error()}
		} else if err != nil {
			return err
		}
		if err := replies.Encode(answered); err != nil {
			return err
		}
	}
}

func (p *Predictor) greeting() greeting {
	t, exp := p.calibrated, p.manifest.Experiment
	g := greeting{
		Protocol: 1, Classes: exp.Classes, Method: t.Method.Name, Alpha: t.Alpha, Radius: t.Radius, Guarantee: string(t.Guarantee),
		Tries: p.tries(), Caveats: append([]string{}, p.caveats...), Takes: "images", Sigma: exp.Smoothing.Sigma, Draws: p.draws(),
		InputColumns: p.manifest.Images.Entry.Columns,
	}
	if p.recorded {
		g.Takes = "logits"
	} else if p.manifest.Images.Entry.Range != nil {
		g.Takes = "values"
	}
	for _, i := range p.read {
		model := readsModel{File: filepath.Base(cmp.Or(exp.Models[i].File, exp.Models[i].Recorded)), SHA256: p.manifest.Models[i].SHA256, Columns: p.manifest.Models[i].GivenWidth()}
		for _, head := range exp.Models[i].Heads {
			model.Outputs = append(model.Outputs, head.Outputs...)
		}
		g.Models = append(g.Models, model)
	}
	return g
}

// read returns io.EOF only between requests.
func (r *request) read(in *bufio.Reader) error {
	line, err := in.ReadSlice('\n')
	if errors.Is(err, io.EOF) && len(line) == 0 {
		return io.EOF
	}
	if err != nil || json.Unmarshal(line, r) != nil || len(r.Shape) == 0 {
		return badinput.Errorf(`a request must start with a line such as {"shape": [1, 32, 32, 3]}, not %.40q`, line)
	}
	if r.values, err = readArray(in, r.Shape); err == nil && r.Inputs != nil {
		r.inputs, err = readArray(in, r.Inputs)
	}
	return err
}

func readArray(in io.Reader, shape []int) ([]float32, error) {
	count := 1
	for _, extent := range shape {
		if extent < 1 || extent > mostServedValues/count {
			return nil, badinput.Errorf("a request of shape %v is empty, or past the limit of %d values", shape, mostServedValues)
		}
		count *= extent
	}
	values := make([]float32, count)
	if binary.Read(in, binary.LittleEndian, values) != nil {
		return nil, badinput.Errorf("a request of shape %v ends before its %d values do", shape, count)
	}
	return values, nil
}

func (p *Predictor) reply(ctx context.Context, r request) (answered reply, err error) {
	read, err := p.queriesOf(r)
	if err != nil {
		return answered, err
	}
	err = p.inBatches(ctx, r.Shape[0], read, func(_ int, answer answer) error {
		answered.Sets = append(answered.Sets, append([]int{}, answer.kept...))
		if !r.Explain {
			return nil
		}
		prediction, err := p.explain(answer)
		answered.Predictions = append(answered.Predictions, prediction)
		return err
	})
	return answered, err
}

func (p *Predictor) queriesOf(r request) (func(image int) (query, error), error) {
	if !p.recorded {
		read, err := p.arrayQueries(r.Shape, r.values)
		return images(read), err
	}
	size := len(r.values) / r.Shape[0]
	logits := func(image int) (query, error) { return query{logits: r.values[image*size:][:size]}, nil }
	if err := p.checkLogitsShape(r.Shape); err != nil || len(r.Inputs) == 0 {
		return logits, err
	}
	if p.manifest.Images.Entry.LabelsOnly() { // the run knows only its noise
		if err := p.checkScale(r.inputs); err != nil {
			return nil, badinput.Position{File: "x"}.Errorf("%w", err)
		}
		return logits, nil
	}
	read, err := p.arrayQueries(r.Inputs, r.inputs)
	for i := 0; i < r.Inputs[0] && err == nil; i++ {
		_, err = read(i)
	}
	return logits, err
}

func (p *Predictor) arrayQueries(extents []int, values []float32) (func(image int) (dataset.Query, error), error) {
	shape := p.manifest.Images.Shape()
	// With nothing to resize, the greeting's radius holds for every set.
	if len(values) != extents[0]*shape.Size() {
		return nil, badinput.Errorf("x has shape %v, not a first axis and then an image of %d×%d×%d", extents, shape.H, shape.W, shape.C)
	}
	unprepared := p.entry()
	unprepared.Size, unprepared.Resize = nil, 0
	queries, err := dataset.ArrayQueries(extents, values, unprepared, shape)
	if err != nil {
		return nil, err
	}
	return p.checked(queries, "x")
}
