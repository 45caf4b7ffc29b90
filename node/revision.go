package node

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

const (
	policyDocument = "policy"
	// rememberedFiles is how many files the cluster can tell from a new one.
	rememberedFiles = 64
)

// revision is the cluster's policy and how it came about. It never changes.
//
// The engine keeps whichever document was written last, which may be from a node
// that knew less. So each node merges what arrives with what it had, and writes
// the result back if that differs.
type revision struct {
	Version string `json:"version"`
	Source  string `json:"source"`
	// At is by the cluster's clock, and later than every revision that it follows.
	At int64 `json:"at"`
	// Presumed says that a node started with a file that was new to it. That was
	// no change if the rest of the cluster turns out to have seen the file.
	Presumed bool `json:"presumed,omitempty"`
	// Files has the version of the last file that the cluster took, and then those
	// of the files that it superseded. A policy in code counts as a file.
	Files []string `json:"files"`

	text []byte
}

func versionOf(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:6])
}

// then returns the revision that follows r, which may be nil.
func (r *revision) then(text []byte, source string, at int64) *revision {
	next := &revision{Version: versionOf(text), Source: source, At: at, text: text}
	if source != SourceAPI {
		next.Files = []string{next.Version}
	}
	if r != nil {
		next.At, next.Files = max(at, r.At+1), withFiles(next.Files, r.Files)
	}
	return next
}

func (r *revision) lastFile() string { return r.Files[0] }

func withFiles(files, older []string) []string {
	files = slices.Clone(files)
	for _, f := range older {
		if len(files) < rememberedFiles && !slices.Contains(files, f) {
			files = append(files, f)
		}
	}
	return files
}

// merge returns the revision that stands when theirs meets r, which may be nil.
// It returns theirs itself if that lacks nothing.
func (r *revision) merge(theirs *revision) *revision {
	// Nodes that start together with one file have nothing to settle.
	if r == nil || r.Presumed && theirs.Presumed && len(r.Files) == 1 && slices.Equal(r.Files, theirs.Files) {
		return theirs
	}
	winner, loser := theirs, r
	order := cmp.Or(cmp.Compare(r.At, theirs.At), cmp.Compare(r.Version, theirs.Version))
	if order > 0 {
		winner, loser = r, theirs
	}
	if order != 0 && winner.Presumed && slices.Contains(loser.Files, winner.Version) {
		return loser // and what a mere start took to be superseded is not
	}
	files := withFiles(winner.Files, loser.Files)
	if len(files) == len(winner.Files) {
		return winner
	}
	merged := *winner
	merged.Files = files
	return &merged
}

// marshal writes a line of JSON, and then the policy.
func (r *revision) marshal() []byte {
	head, _ := json.Marshal(r) // strings and numbers cannot fail
	return slices.Concat(head, []byte("\n"), r.text)
}

func parseRevision(value []byte) (*revision, error) {
	head, text, _ := bytes.Cut(value, []byte("\n"))
	r := &revision{text: text}
	if err := json.Unmarshal(head, r); err != nil {
		return nil, fmt.Errorf("reading the cluster's policy: %w", err)
	}
	if r.Version != versionOf(text) || len(r.Files) == 0 {
		return nil, errors.New("the cluster's policy is damaged, or in a later release's form")
	}
	return r, nil
}
