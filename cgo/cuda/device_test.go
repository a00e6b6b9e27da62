//go:build gpu

package cuda

import (
	"cmp"
	"os"
	"testing"

	"colep/internal/device"
	"colep/internal/device/selftest"
)

var precisions = []string{"fp16", "fp32"}

func onStandIn() bool { return os.Getenv("COLEP_STANDIN") != "" }

// open skips the test on a card that is too old for the options.
func open(t testing.TB, options device.Options) *gpu {
	t.Helper()
	options.Kernels = cmp.Or(options.Kernels, "general") // tests of the resident kernels ask for them
	probe := options
	probe.Precision, probe.Kernels = "fp32", ""
	d, err := Open(0, options)
	if err != nil {
		if old, err := Open(0, probe); err == nil && old.Close() == nil && old.(*gpu).capability < 80 {
			t.Skip("the card has no fp16 kernels")
		}
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// A failed launch spoils the context, and closing may report it again.
		if err := d.Close(); err != nil && os.Getenv("COLEP_STANDIN_FAIL_LAUNCH") == "" {
			t.Error(err)
		}
	})
	return d.(*gpu)
}

func TestSelfTest(t *testing.T) {
	for _, precision := range precisions {
		t.Run(precision, func(t *testing.T) {
			g := open(t, device.Options{Precision: precision})
			for _, check := range selftest.Checks() {
				t.Run(check.Name, func(t *testing.T) {
					if err := check.Run(g); err != nil {
						t.Error(err)
					}
				})
			}
		})
	}
}
