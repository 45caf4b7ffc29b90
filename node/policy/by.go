package policy

import (
	"cmp"
	"slices"
	"strings"
)

// By says what a limit counts by. The zero value means [ByClient].
type By string

const (
	// ByClient counts by account if a plan source knows the token, and otherwise by address.
	ByClient By = "client"
	// ByToken counts by the token as sent, or by address if there is none.
	ByToken By = "token"
	// ByIP counts by address.
	ByIP By = "ip"
	// ByGlobal counts all requests together.
	ByGlobal By = "global"
	// ByHost counts by the request's host, as [CleanHost] spells it.
	ByHost By = "host"

	maxDimensions = 8
	// listSeparator is in no name of a header, attribute, cookie or parameter.
	listSeparator = ","
)

// ByHeader counts by the value of a request header.
func ByHeader(name string) By { return Dimension{DimensionHeader, name}.by() }

// ByAttr counts by an attribute: a value that the application or a trusted gateway has verified.
func ByAttr(name string) By { return Dimension{DimensionAttr, name}.by() }

// ByQuery counts by a parameter of the URL's query.
func ByQuery(name string) By { return Dimension{DimensionQuery, name}.by() }

// ByCookie counts by the value of a cookie.
func ByCookie(name string) By { return Dimension{DimensionCookie, name}.by() }

// ByParam counts by a wildcard of the limit's path patterns, such as id in /users/{id}.
func ByParam(name string) By { return Dimension{DimensionParam, name}.by() }

// ByEach keeps one counter for each combination of values. A limit's overrides
// name values of the first.
func ByEach(first By, more ...By) By {
	for _, by := range more {
		first += listSeparator + by
	}
	return first
}

// Header returns the name given to [ByHeader], or "" for any other By and for a list.
func (b By) Header() string {
	name, ok := strings.CutPrefix(string(b), string(ByHeader("")))
	if !ok || strings.Contains(name, listSeparator) {
		return ""
	}
	return name
}

// Dimension is one of the things that a limit counts by.
type Dimension struct {
	Kind DimensionKind
	// Name is set from DimensionHeader on. A header's name is canonical.
	Name string
}

// DimensionKind says where in a request a dimension's value is.
type DimensionKind uint8

// The kinds, one for each way to write a [By].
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

var dimensionNames = []string{"global", "client", "token", "ip", "host", "header", "attr", "query", "cookie", "param"}

// String returns the form that a file uses, such as ip or attr:model.
func (d Dimension) String() string {
	if d.named() {
		return dimensionNames[d.Kind] + ":" + d.Name
	}
	return dimensionNames[d.Kind]
}

func (d Dimension) by() By      { return By(d.String()) }
func (d Dimension) named() bool { return d.Kind >= DimensionHeader }

// by gives the limit its dimensions, and returns their canonical form.
func (c *compiler) by(at place, l *CompiledLimit) By {
	texts := strings.SplitN(string(cmp.Or(l.source.By, ByClient)), listSeparator, maxDimensions+1)
	if len(texts) > maxDimensions {
		c.fail(at, "by lists at most %d things to count by", maxDimensions)
	}
	for i, text := range texts {
		d := c.dimension(at.item(i), strings.TrimSpace(text))
		switch {
		case slices.Contains(l.dimensions, d):
			c.fail(at.item(i), "by lists %s twice; keep one", d)
		case d.Kind == DimensionGlobal && len(texts) > 1:
			c.fail(at.item(i), "global adds nothing to a list in by; remove it")
		}
		l.dimensions, texts[i] = append(l.dimensions, d), d.String()
	}
	return By(strings.Join(texts, listSeparator))
}

// dimension leaves a name out of its errors: a value in its place is a likely slip.
func (c *compiler) dimension(at place, text string) Dimension {
	kind, name, hasName := strings.Cut(text, ":")
	i := slices.Index(dimensionNames, strings.ToLower(kind))
	d := Dimension{DimensionKind(max(i, 0)), strings.TrimSpace(name)}
	switch {
	case i < 0:
		c.fail(at, "cannot count by %s; %s", quote(kind), choices(kind, dimensionNames))
	case d.named() && d.Name == "":
		c.fail(at, "by: %s needs a name, as in %s<name>", dimensionNames[i], d)
	case !d.named() && hasName:
		c.fail(at, "by: %s takes no name", d)
	case d.Kind == DimensionHeader:
		d.Name = c.header(at, "by: header:", d.Name)
	case d.Kind == DimensionQuery && (!plainText(d.Name) || strings.ContainsAny(d.Name, "=&?% ")):
		c.fail(at, "by: query: needs a parameter's name, not escaped, and nothing else, such as query:user")
	case d.Kind != DimensionQuery && d.named() && !isWord(d.Name):
		c.fail(at, "by: %s: needs a name and nothing else, such as %[1]s:id", dimensionNames[i])
	case len(d.Name) > maxName:
		c.fail(at, "a name in by is at most %d bytes", maxName)
	}
	return d
}

// NumDimensions returns how many things the limit counts by: 1 to 8.
func (l *CompiledLimit) NumDimensions() int { return len(l.dimensions) }

// Dimension returns dimension i, in the order written. Overrides name values of dimension 0.
func (l *CompiledLimit) Dimension(i int) Dimension { return l.dimensions[i] }

func (l *CompiledLimit) countsBy(kind DimensionKind) bool {
	return slices.ContainsFunc(l.dimensions, func(d Dimension) bool { return d.Kind == kind })
}

// CountsBy reports whether any limit has a dimension of this kind, so that an
// adapter can skip reading what none needs.
func (c *Compiled) CountsBy(kind DimensionKind) bool { return c.kinds&(1<<kind) != 0 }
