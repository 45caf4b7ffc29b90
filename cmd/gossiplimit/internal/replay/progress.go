package replay

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	redrawEvery = 100 * time.Millisecond
	clearLine   = "\r\x1b[K"
)

func isTerminal(in io.Reader) bool {
	file, ok := in.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// progress is a status line that redraws itself.
type progress struct {
	mu    sync.Mutex // an interrupted read may still report
	out   io.Writer  // nil off a terminal, and after end
	drawn time.Time
}

func newProgress(w io.Writer) *progress {
	if file, ok := w.(*os.File); ok && isTerminal(file) {
		return &progress{out: w}
	}
	return &progress{}
}

// show adds a percentage if the total is known.
func (p *progress) show(stage string, lines int, done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.out == nil || time.Since(p.drawn) < redrawEvery {
		return
	}
	p.drawn = time.Now()
	text := fmt.Sprintf("%s: %s lines", stage, commas(lines))
	if total > 0 {
		text += fmt.Sprintf(", %d%%", min(100, 100*done/total))
	}
	fmt.Fprint(p.out, clearLine+text)
}

func (p *progress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.out != nil && !p.drawn.IsZero() {
		fmt.Fprint(p.out, clearLine)
	}
	p.out = nil
}
