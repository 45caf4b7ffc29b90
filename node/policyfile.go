package node

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// A file counts once it has been the same for stillFor, since the first half
	// of a policy is often a valid policy.
	stillFor = 400 * time.Millisecond
	// filePollEvery is how often it is read. Events would not do: some file systems send none.
	filePollEvery = stillFor / 2
)

// policyFile is the node's own file. It does not change after open.
type policyFile struct {
	name, path string // as given, and absolute
	regular    bool   // not a pipe, which can be read only once
	atStart    fileState
}

// fileState is one result of reading the file.
type fileState struct{ text, fault string }

// update takes a later result, and reports whether that differs.
func (s *fileState) update(data []byte, err error) (changed bool) {
	var fault string
	if err != nil {
		fault = err.Error()
	}
	if s.text == string(data) && s.fault == fault {
		return false
	}
	*s = fileState{text: string(data), fault: fault}
	return true
}

func (f *policyFile) open(name string) (*compiled.Policy, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	info, err := os.Stat(path)
	*f = policyFile{name: name, path: path, regular: err == nil && info.Mode().IsRegular()}
	data, err := f.read(new(bytes.Buffer))
	f.atStart.update(data, err)
	return f.compile(data, err)
}

// read returns the file's content, in the memory of data.
func (f *policyFile) read(data *bytes.Buffer) ([]byte, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data.Reset()
	_, err = data.ReadFrom(io.LimitReader(file, policy.MaxSize+1))
	return data.Bytes(), err
}

func (f *policyFile) compile(data []byte, readErr error) (*compiled.Policy, error) {
	if readErr != nil {
		return nil, fmt.Errorf("reading the policy: %w", readErr)
	}
	p, err := compiled.Parse(data)
	if fault, ok := errors.AsType[*policy.Error](err); ok {
		fault.File = f.name
	}
	return p, err
}

// watchFile takes each new content of the policy file, once it is still.
func (n *Node) watchFile() {
	var buffer bytes.Buffer
	var since int64
	taken, latest := n.file.atStart, n.file.atStart
	n.loops.start(filePollEvery, func() time.Duration {
		data, err := n.file.read(&buffer)
		if latest.update(data, err) {
			since = n.now()
		} else if latest != taken && n.since(since) >= stillFor {
			taken = latest
			p, fault := n.file.compile([]byte(latest.text), err)
			_ = n.takeFile(p, fault, false) // it logs and counts a fault
		}
		return filePollEvery
	})
}
