package accesslog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/textfile"
)

const (
	maxLine   = 1 << 20
	gzipMagic = "\x1f\x8b"
)

var errTooLong = errors.New("longer than 1 MiB")

// lines yields the numbered lines of a log in bounded memory.
type lines struct {
	gzipped bool
	scanner *bufio.Scanner

	number  int
	tooLong bool // the present line's text was discarded
	afterCR bool
}

func openLines(r io.Reader) (*lines, error) {
	l := new(lines)
	buffered := bufio.NewReaderSize(r, 64<<10)
	magic, err := buffered.Peek(len(gzipMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, l.explain(err)
	}
	r = buffered
	l.gzipped = string(magic) == gzipMagic
	if l.gzipped {
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, l.explain(err)
		}
	}
	l.scanner = bufio.NewScanner(textfile.Decoded(r))
	l.scanner.Buffer(make([]byte, 64<<10), 2*maxLine)
	l.scanner.Split(l.split)
	return l, nil
}

func (l *lines) next() bool {
	l.tooLong = false
	if !l.scanner.Scan() {
		return false
	}
	l.number++
	return true
}

// text drops a byte-order mark, which joined files leave inside a log.
func (l *lines) text() string { return strings.TrimPrefix(l.scanner.Text(), "\uFEFF") }

// split ends a line at LF, CRLF or CR. Unlike bufio.ScanLines, it outlives an
// over-long line.
func (l *lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if l.afterCR && len(data) > 0 {
		l.afterCR = false
		if data[0] == '\n' {
			advance, data = 1, data[1:]
		}
	}
	switch end := bytes.IndexAny(data, "\r\n"); {
	case end >= 0:
		l.afterCR = data[end] == '\r'
		l.tooLong = l.tooLong || end > maxLine
		return advance + end + 1, data[:end], nil
	case len(data) > maxLine && !atEOF:
		// One byte stays, so that the line is still yielded if the input ends here.
		l.tooLong = true
		return advance + len(data) - 1, nil, nil
	case len(data) > 0 && atEOF:
		l.tooLong = l.tooLong || len(data) > maxLine
		return advance + len(data), data, nil
	}
	return advance, nil, nil
}

func (l *lines) err() error {
	if err := l.scanner.Err(); err != nil {
		return l.explain(err)
	}
	return nil
}

func (l *lines) explain(err error) error {
	if l.gzipped && errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the gzip data is truncated after %d lines: %w", l.number, err)
	}
	return fmt.Errorf("reading the log after %d lines: %w", l.number, err)
}
