package pipeline_test

import (
	"context"
	"fmt"
	"log"

	"colep/pipeline"
)

func ExampleLoad() {
	predictor, err := pipeline.Load("runs/gtsrb", pipeline.LoadOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer predictor.Close()
	prediction, err := predictor.PredictFile(context.Background(), "sign.png")
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(prediction.Set, prediction.Guarantee)
}
