package statedir

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// format is the version that WriteFrame writes, and the newest that ReadFrame reads.
const format = 1

// A frame is the magic, a 4-byte version, the payload, and a trailer: the
// payload's 8-byte length, then a CRC-32C of all that precedes it. Numbers are
// big-endian. The length comes last so that a payload can be streamed.
const (
	magic       = "GLIMSNAP"
	headerSize  = 12
	trailerSize = 12
	bufferSize  = 64 << 10
)

// The reasons for which ReadFrame refuses a frame.
var (
	errDamaged = errors.New("damaged")
	errNewer   = errors.New("written by a newer release")
)

// WriteFrame frames what payload writes. The writer it passes is buffered.
func WriteFrame(w io.Writer, payload func(io.Writer) error) error {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	counted := &countingWriter{w: io.MultiWriter(w, sum)}
	// A bufio.Writer keeps its first error, so Flush reports one that payload ignored.
	buf := bufio.NewWriterSize(counted, bufferSize)
	if _, err := buf.Write(binary.BigEndian.AppendUint32([]byte(magic), format)); err != nil {
		return err
	}
	if err := payload(buf); err != nil {
		return err
	}
	if err := buf.Flush(); err != nil {
		return err
	}
	length := binary.BigEndian.AppendUint64(nil, counted.n-headerSize)
	sum.Write(length)
	_, err := w.Write(sum.Sum(length))
	return err
}

type countingWriter struct {
	w io.Writer
	n uint64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += uint64(n)
	return n, err
}

// ReadFrame verifies the whole frame of the given size, in constant memory,
// and only then calls payload. The reader it passes is buffered.
func ReadFrame(r io.ReaderAt, size int64, payload func(io.Reader) error) error {
	if size < headerSize+trailerSize {
		return fmt.Errorf("%w: %d bytes is too short for a snapshot", errDamaged, size)
	}
	var header [headerSize]byte
	if _, err := io.ReadFull(io.NewSectionReader(r, 0, headerSize), header[:]); err != nil {
		return err
	}
	if string(header[:len(magic)]) != magic {
		return fmt.Errorf("%w: it does not start as a snapshot does", errDamaged)
	}
	// A newer format may end differently, so its version is believed unchecked.
	switch version := binary.BigEndian.Uint32(header[len(magic):]); {
	case version > format:
		return fmt.Errorf("%w: it has format %d, and this release reads up to %d", errNewer, version, format)
	case version == 0:
		return fmt.Errorf("%w: there is no format 0", errDamaged)
	}
	var trailer [trailerSize]byte
	if _, err := io.ReadFull(io.NewSectionReader(r, size-trailerSize, trailerSize), trailer[:]); err != nil {
		return err
	}
	length := size - headerSize - trailerSize
	if binary.BigEndian.Uint64(trailer[:8]) != uint64(length) {
		return fmt.Errorf("%w: its length is wrong, as if cut short or added to", errDamaged)
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if _, err := io.Copy(sum, io.NewSectionReader(r, 0, size-crc32.Size)); err != nil {
		return err
	}
	if binary.BigEndian.Uint32(trailer[8:]) != sum.Sum32() {
		return fmt.Errorf("%w: its checksum does not match", errDamaged)
	}
	return payload(bufio.NewReaderSize(io.NewSectionReader(r, headerSize, length), bufferSize))
}
