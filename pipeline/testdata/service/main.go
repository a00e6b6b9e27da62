// A service in another module: it loads a run once, and answers concurrently.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"

	"colep/pipeline"
)

func main() {
	predictor, err := pipeline.Load(os.Args[1], pipeline.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer predictor.Close()
	height, width, channels := predictor.Shape()
	answers := make([]string, 12)
	var group sync.WaitGroup
	for i := range answers {
		group.Go(func() {
			pixels := make([]float32, height*width*channels)
			for at := i % channels; at < len(pixels); at += channels {
				pixels[at] = 1
			}
			prediction, err := predictor.Predict(context.Background(), pixels)
			if err != nil {
				log.Fatal(err)
			}
			answers[i] = fmt.Sprint(prediction.Set, prediction.Guarantee)
		})
	}
	group.Wait()
	fmt.Println(answers)
}
