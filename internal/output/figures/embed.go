package figures

import (
	"bytes"

	"colep/internal/results"
)

// Picture is a figure for a web page.
type Picture struct {
	Title string
	SVG   []byte
}

// Overview draws those of the main table and the curves that one run allows.
func Overview(found *results.Results) ([]Picture, error) {
	panels, err := join([]Run{{Results: found}})
	if err != nil {
		return nil, err
	}
	var pictures []Picture
	for _, recipe := range overviewRecipes {
		if f, _ := recipe.make(panels); len(f.entries) > 0 {
			var svg bytes.Buffer
			if err := f.writeSVG(&svg); err != nil {
				return nil, err
			}
			pictures = append(pictures, Picture{f.title, svg.Bytes()})
		}
	}
	return pictures, nil
}
