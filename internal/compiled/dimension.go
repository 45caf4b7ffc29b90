package compiled

import (
	"slices"
	"strings"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Dimension is one of the things that a limit counts by.
type Dimension struct {
	Kind DimensionKind
	// Name is set from DimensionHeader on. A header's name is canonical.
	Name string
}

// DimensionKind says where in a request a dimension's value is.
type DimensionKind uint8

// The kinds, one for each way to write a [policy.By].
const (
	DimensionGlobal DimensionKind = iota
	DimensionClient
	DimensionToken
	DimensionIP
	DimensionHost
	DimensionHeader
	DimensionAttr
	DimensionQuery
	DimensionCookie
	DimensionParam
)

// prefixes has how each kind is written, up to its name.
var prefixes = []policy.By{
	policy.ByGlobal, policy.ByClient, policy.ByToken, policy.ByIP, policy.ByHost,
	policy.ByHeader(""), policy.ByAttr(""), policy.ByQuery(""), policy.ByCookie(""), policy.ByParam(""),
}

// String returns the form that a file uses, such as ip or attr:model.
func (d Dimension) String() string { return string(prefixes[d.Kind]) + d.Name }

// dimensionsOf takes a canonical By apart.
func dimensionsOf(by policy.By) (all []Dimension) {
	for part := range strings.SplitSeq(string(by), ",") {
		_, name, _ := strings.Cut(part, ":")
		kind := slices.Index(prefixes, policy.By(strings.TrimSuffix(part, name)))
		all = append(all, Dimension{DimensionKind(kind), name})
	}
	return all
}

// HeaderOf returns the name given to [policy.ByHeader], or "" for any other By and for a list.
func HeaderOf(by policy.By) string {
	name, ok := strings.CutPrefix(string(by), string(prefixes[DimensionHeader]))
	if !ok || strings.Contains(name, ",") {
		return ""
	}
	return name
}

// Param returns the value of a wildcard that the limit counts by, as [routing.Params.Value] does.
func (l *Limit) Param(name, method, path string) string { return l.params.Value(name, method, path) }
