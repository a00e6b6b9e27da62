//go:build gpu

package cuda

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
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

// TestSelfTest runs colep doctor's checks. On the stand-in they must also launch
// every kernel, and fail when any one of those does nothing.
func TestSelfTest(t *testing.T) {
	type witness struct {
		options device.Options
		check   selftest.Check
	}
	log := filepath.Join(t.TempDir(), "log")
	t.Setenv("COLEP_STANDIN_LOG", log)
	known, witnesses := map[string]bool{}, map[string]*witness{} // a kernel's is the first check that launches it
	for _, options := range []device.Options{{Precision: "fp32"}, {Precision: "fp16", Kernels: "resident"}} {
		t.Run(options.Precision, func(t *testing.T) {
			g := open(t, options)
			for _, check := range selftest.Checks(g) {
				if g.half() && strings.HasPrefix(check.Name, "network/") {
					continue // these run in float32 at any precision
				}
				if err := check.Run(g); err != nil {
					t.Errorf("%s: %v", check.Name, err)
				}
				events, _ := os.ReadFile(log) // a real driver writes none
				for line := range strings.Lines(string(events)) {
					event, kernel, _ := strings.Cut(strings.TrimSpace(line), " ")
					if known[kernel] = true; event == "launched" && witnesses[kernel] == nil {
						witnesses[kernel] = &witness{options, check}
					}
				}
				_ = os.Remove(log)
			}
		})
	}
	if onStandIn() && len(known) == 0 {
		t.Error("the stand-in driver has logged no kernel")
	}
	for kernel := range known {
		t.Run("without "+kernel, func(t *testing.T) {
			w := witnesses[kernel]
			if w == nil {
				t.Fatal("no check launches it")
			}
			t.Setenv("COLEP_STANDIN_IDLE", kernel)
			if w.check.Run(open(t, w.options)) == nil {
				t.Errorf("%s launches it, but does not check its result", w.check.Name)
			}
		})
	}
}
