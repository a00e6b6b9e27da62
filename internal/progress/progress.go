// Package progress shows how far a long stage has come: a bar on a terminal,
// and log lines elsewhere.
package progress

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/sirupsen/logrus"
	"golang.org/x/term"
)

const logInterval = 10 * time.Second

// Meter counts finished work. It is safe for concurrent use.
type Meter struct {
	stage, unit string
	bar         *progressbar.ProgressBar

	mutex           sync.Mutex
	done, total     int64
	started, logged time.Time
}

// Start begins a stage of total units.
func Start(stage, unit string, total int64) *Meter {
	meter := &Meter{stage: stage, unit: unit, total: total, started: time.Now(), logged: time.Now()}
	if total > 0 && term.IsTerminal(int(os.Stderr.Fd())) && logrus.IsLevelEnabled(logrus.InfoLevel) {
		meter.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(stage),
			progressbar.OptionShowIts(), progressbar.OptionSetItsString(unit), progressbar.OptionSetWidth(25),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	return meter
}

// Add counts more units as done.
func (m *Meter) Add(units int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.done += int64(units)
	if m.bar != nil {
		_ = m.bar.Add(units)
	} else if time.Since(m.logged) >= logInterval && m.done > 0 {
		m.logged = time.Now()
		logrus.Infof("%s: %d%%, %.0f %s/s, %s left", m.stage, 100*m.done/max(m.total, m.done), m.rate(), m.unit,
			Duration(float64(max(0, m.total-m.done))/m.rate()))
	}
}

// Stop removes the bar, and logs the rate if the stage did any work.
func (m *Meter) Stop() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.bar != nil {
		_ = m.bar.Clear()
	}
	if m.done > 0 {
		logrus.Infof("%s: %d %s in %s (%.0f/s)", m.stage, m.done, m.unit, Duration(time.Since(m.started).Seconds()), m.rate())
	}
}

func (m *Meter) rate() float64 { return float64(m.done) / time.Since(m.started).Seconds() }

// Duration gives seconds in the unit that a person would use.
func Duration(seconds float64) string {
	switch {
	case seconds < 120:
		return fmt.Sprintf("%.1f s", seconds)
	case seconds < 2*3600:
		return fmt.Sprintf("%.0f min", seconds/60)
	case seconds < 48*3600:
		return fmt.Sprintf("%.1f h", seconds/3600)
	}
	return fmt.Sprintf("%.1f days", seconds/86400)
}
