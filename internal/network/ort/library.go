package ort

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"sync"

	onnxruntime "github.com/yalue/onnxruntime_go"
)

// LibraryVariable names the environment variable that holds the library's path.
const LibraryVariable = "COLEP_ONNXRUNTIME"

var library sync.Mutex

// Version loads the library, unless that is done, and returns its version.
// Results of two versions may differ, and must not be mixed.
func Version() (string, error) {
	library.Lock()
	defer library.Unlock()
	if !onnxruntime.IsInitialized() {
		name := "libonnxruntime.so"
		if runtime.GOOS == "darwin" {
			name = "libonnxruntime.dylib"
		}
		onnxruntime.SetSharedLibraryPath(cmp.Or(os.Getenv(LibraryVariable), name))
		if err := onnxruntime.InitializeEnvironment(onnxruntime.WithLogLevelFatal()); err != nil {
			return "", fmt.Errorf("ONNX Runtime 1.24 or later is needed: `pip install onnxruntime`, and set %s to the libonnxruntime file in "+
				"that package's capi folder; conda-forge's onnxruntime-cpp has the library too (%w)", LibraryVariable, err)
		}
		if err := onnxruntime.DisableTelemetry(); err != nil {
			return "", err
		}
	}
	return onnxruntime.GetVersion(), nil
}
