package ops

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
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
	// Started says that a node's start made the revision, as Presumed also does.
	Started bool `json:"started,omitempty"`
	// Resumed is when the revision came back in force, if another lapsed. At is then
	// just after the lapsed one's, so that any real change since beats both.
	Resumed int64 `json:"resumed,omitempty"`
	// LastFile is the version of the last file that the cluster took, and Files has
	// that and those it superseded. A policy in code counts as a file.
	LastFile string           `json:"last_file"`
	Files    map[string]taken `json:"files"`

	text []byte
}

// taken is when a file was first and last put in force, and when it last lapsed.
type taken struct {
	First  int64 `json:"first"`
	Last   int64 `json:"last"`
	Lapsed int64 `json:"lapsed,omitempty"`
}

func versionOf(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:6])
}

// then returns the revision that follows r, which may be nil.
func (r *revision) then(text []byte, source string, at int64) *revision {
	next := &revision{Version: versionOf(text), Source: source, At: at, text: text}
	if r != nil {
		next.At = max(at, r.At+1)
		next.LastFile = r.LastFile
		next.Files = r.Files
	}
	if source != SourceAPI {
		next.LastFile = next.Version
		next.Files = mergeFiles(next.Files, map[string]taken{next.Version: {First: next.At, Last: next.At}})
	}
	return next
}

// tentative reports whether the revision lasts only while some member has its file.
func (r *revision) tentative() bool { return r.Presumed || r.Started }

// first reports whether a node made the revision as it started, and knew of no other file.
func (r *revision) first() bool { return r.Presumed && len(r.Files) == 1 }

// lapseTo returns the revision that ends r, and puts an earlier one back in force.
func (r *revision) lapseTo(earlier *revision, clock int64) *revision {
	next := &revision{
		Version: earlier.Version, Source: earlier.Source, LastFile: earlier.LastFile, text: earlier.text,
		At: r.At + 1, Started: earlier.tentative(), Resumed: clock,
	}
	ended := r.Files[r.Version]
	ended.Lapsed = next.At
	next.Files = mergeFiles(r.Files, map[string]taken{r.Version: ended})
	return next
}

// lapsed reports whether a file was last in force until it lapsed.
func (r *revision) lapsed(file string) bool { return r.Files[file].Lapsed > r.Files[file].Last }

func (r *revision) knows(file string) bool {
	_, known := r.Files[file]
	return known
}

func mergeFiles(a, b map[string]taken) map[string]taken {
	files := make(map[string]taken)
	maps.Copy(files, a)
	for version, t := range b {
		if known, ok := files[version]; ok {
			t = taken{min(t.First, known.First), max(t.Last, known.Last), max(t.Lapsed, known.Lapsed)}
		}
		files[version] = t
	}
	newestFirst := slices.SortedFunc(maps.Keys(files), func(x, y string) int {
		return cmp.Or(cmp.Compare(files[y].Last, files[x].Last), cmp.Compare(x, y))
	})
	for _, version := range newestFirst[min(len(files), rememberedFiles):] {
		delete(files, version)
	}
	return files
}

// merge returns the revision that stands when theirs meets r, which may be nil.
// It returns theirs itself if that lacks nothing.
//
// What is known of files only grows, and given that knowledge revisions are
// totally ordered. So the writing back comes to an end.
func (r *revision) merge(theirs *revision) *revision {
	if r == nil {
		return theirs
	}
	// Nodes that start together with one file have nothing to settle.
	if r.first() && theirs.first() && r.Version == theirs.Version {
		return theirs
	}
	files := mergeFiles(r.Files, theirs.Files)
	changedAt := func(r *revision) int64 {
		if r.Presumed && files[r.Version].First < r.At {
			return 0
		}
		return r.At
	}
	winner := theirs
	if cmp.Or(cmp.Compare(changedAt(r), changedAt(theirs)), cmp.Compare(r.At, theirs.At), cmp.Compare(r.Version, theirs.Version)) > 0 {
		winner = r
	}
	if maps.Equal(files, winner.Files) {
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
	if r.Version != versionOf(text) || r.LastFile == "" {
		return nil, errors.New("the cluster's policy is damaged, or in a later release's form")
	}
	return r, nil
}
