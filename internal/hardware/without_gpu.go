//go:build !gpu

package hardware

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"colep/internal/device"
)

var errNoCUDA = errors.New("this program was built without CUDA (build tag gpu)")

// CountGPUs is the number of visible GPUs, or the reason why there is none.
func CountGPUs() (int, error) { return 0, errNoCUDA }

func openGPU(int, device.Options) (device.Device, error) { return nil, errNoCUDA }

// HandOver replaces this process by the colep-gpu that lies beside it, if that
// finds a GPU. It returns only with the reason why not.
func HandOver() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	twin := filepath.Join(filepath.Dir(self), "colep-gpu")
	if _, err := os.Stat(twin); err != nil {
		return errors.New("there is no colep-gpu beside colep (scripts/build-gpu builds both)")
	}
	// A child takes the blow if the driver is missing or ends the process.
	if output, err := exec.Command(twin, "count-gpus").CombinedOutput(); err != nil {
		reason, _, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
		if strings.Contains(reason, "libcuda.so") {
			reason = "the NVIDIA driver (libcuda.so.1) is not installed"
		}
		return fmt.Errorf("no GPU can be used: %s (%w)", reason, err)
	}
	return syscall.Exec(twin, append([]string{twin}, os.Args[1:]...), os.Environ())
}
