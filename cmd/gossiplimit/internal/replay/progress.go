package replay

import (
	"fmt"
	"io"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

const (
	redrawEvery = 100 * time.Millisecond
	clearLine   = "\r\x1b[K"
)

// progress is a status line that redraws itself.
type progress struct {
	out   io.Writer // nil off a terminal, and after end
	drawn time.Time
}

func newProgress(w io.Writer) *progress {
	if cli.IsTerminal(w) {
		return &progress{out: w}
	}
	return &progress{}
}

// show gives a percentage, or megabytes if the total is not known, as of a pipe.
func (p *progress) show(stage string, done, total int64) {
	if p.out == nil || time.Since(p.drawn) < redrawEvery {
		return
	}
	p.drawn = time.Now()
	text := fmt.Sprintf("%s: %d MB", stage, done/1e6)
	if total > 0 {
		text = fmt.Sprintf("%s: %d%%", stage, min(100, 100*done/total))
	}
	fmt.Fprint(p.out, clearLine+text)
}

func (p *progress) end() {
	if p.out != nil && !p.drawn.IsZero() {
		fmt.Fprint(p.out, clearLine)
	}
	p.out = nil
}

// meter shows how much of a log has been read.
type meter struct {
	io.Reader
	bar        *progress
	done, size int64
}

func newMeter(in io.Reader, bar *progress) *meter {
	m := &meter{Reader: in, bar: bar}
	if info := stat(in); info != nil && info.Mode().IsRegular() {
		m.size = info.Size()
	}
	return m
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.done += int64(n)
	m.bar.show("Reading", m.done, m.size)
	return n, err
}
