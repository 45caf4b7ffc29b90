package policy

import (
	"fmt"
	"slices"

	"github.com/gossiplimit/gossiplimit/internal/wording"
)

// Priority orders requests for shedding: the lowest go first. Zero is unset.
type Priority uint8

// The classes, in rising order.
const (
	PriorityLow Priority = iota + 1
	PriorityNormal
	PriorityHigh
	PriorityCritical
)

func priorityNames() []string { return []string{"low", "normal", "high", "critical"} }

// String returns the name that a file uses, or "" if p is unset.
func (p Priority) String() string { return enumName(p, priorityNames()) }

// MarshalText implements [encoding.TextMarshaler].
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Empty text is unset.
func (p *Priority) UnmarshalText(text []byte) error {
	return setEnum(p, "priority", string(text), priorityNames())
}

// OnPartition says what a node does while it cannot reach much of its cluster. Zero is unset.
type OnPartition uint8

const (
	// PartitionLocal lets each side of a partition spend the whole limit.
	PartitionLocal OnPartition = iota + 1
	// PartitionShare gives each side its proportion of the limit.
	PartitionShare
	// PartitionDeny refuses rather than risk exceeding the limit.
	PartitionDeny
)

func partitionNames() []string { return []string{"local", "share", "deny"} }

// String returns the name that a file uses, or "" if o is unset.
func (o OnPartition) String() string { return enumName(o, partitionNames()) }

// MarshalText implements [encoding.TextMarshaler].
func (o OnPartition) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Empty text is unset.
func (o *OnPartition) UnmarshalText(text []byte) error {
	return setEnum(o, "partition mode", string(text), partitionNames())
}

func enumName[E ~uint8](e E, names []string) string {
	switch {
	case e == 0:
		return ""
	case int(e) > len(names):
		return fmt.Sprintf("invalid(%d)", uint8(e))
	}
	return names[e-1]
}

func setEnum[E ~uint8](e *E, what, text string, names []string) error {
	i := slices.Index(names, wording.Fold(text))
	if i < 0 && text != "" {
		return fmt.Errorf("unknown %s %s; %s", what, wording.Quote(text), wording.Choices(text, names))
	}
	*e = E(i + 1)
	return nil
}
