package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gossiplimit/gossiplimit/internal/wording"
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
	// ByHost counts by the request's host, without its case, port and final dot.
	ByHost By = "host"

	maxDimensions = 8
	// listSeparator is in no name of a header, attribute, cookie or parameter.
	listSeparator = ","
)

// ByHeader counts by the value of a request header.
func ByHeader(name string) By { return By("header:" + name) }

// ByAttr counts by an attribute: a value that the application or a trusted gateway has verified.
func ByAttr(name string) By { return By("attr:" + name) }

// ByQuery counts by a parameter of the URL's query.
func ByQuery(name string) By { return By("query:" + name) }

// ByCookie counts by the value of a cookie.
func ByCookie(name string) By { return By("cookie:" + name) }

// ByParam counts by a wildcard of the limit's path patterns, such as id in /users/{id}.
func ByParam(name string) By { return By("param:" + name) }

// ByEach keeps one counter for each combination of values. A limit's overrides
// name values of the first.
func ByEach(first By, more ...By) By {
	for _, by := range more {
		first += listSeparator + by
	}
	return first
}

// parts takes a list apart. It stops past maxDimensions, which is a fault in any case.
func (b By) parts() []string { return strings.SplitN(string(b), listSeparator, maxDimensions+1) }

// The kinds of thing to count by: those that stand alone, and those that take a name.
var (
	bareKinds  = []string{"global", "client", "token", "ip", "host"}
	namedKinds = []string{"header", "attr", "query", "cookie", "param"}
)

func (c *checker) by(at place, in By) By {
	parts := cmp.Or(in, ByClient).parts()
	if len(parts) > maxDimensions {
		c.fail(at, "by lists at most %d things to count by", maxDimensions)
	}
	for i := range parts {
		parts[i] = c.dimension(at.item(i), strings.TrimSpace(parts[i]))
		switch {
		case slices.Contains(parts[:i], parts[i]):
			c.fail(at.item(i), "by lists %s twice; keep one", parts[i])
		case By(parts[i]) == ByGlobal && len(parts) > 1:
			c.fail(at.item(i), "global adds nothing to a list in by; remove it")
		}
	}
	return By(strings.Join(parts, listSeparator))
}

// dimension checks one thing to count by. It leaves a name out of its errors: a value
// in its place is a likely slip.
func (c *checker) dimension(at place, text string) string {
	written, name, hasName := strings.Cut(text, ":")
	kind, name := strings.ToLower(written), strings.TrimSpace(name)
	switch bare := slices.Contains(bareKinds, kind); {
	case bare && !hasName:
		return kind
	case bare:
		c.fail(at, "by: %s takes no name", kind)
	case !slices.Contains(namedKinds, kind):
		c.fail(at, "cannot count by %s; %s", wording.Quote(written), wording.Choices(written, slices.Concat(bareKinds, namedKinds)))
	case name == "":
		c.fail(at, "by: %s needs a name, as in %[1]s:<name>", kind)
	case kind == "header":
		name = c.header(at, "by: header:", name)
	case kind == "query" && (!wording.IsPlain(name) || strings.ContainsAny(name, "=&?% ")):
		c.fail(at, "by: query: needs a parameter's name, not escaped, and nothing else, such as query:user")
	case kind != "query" && !wording.IsWord(name):
		c.fail(at, "by: %s: needs a name and nothing else, such as %[1]s:id", kind)
	case len(name) > maxName:
		c.fail(at, "a name in by is at most %d bytes", maxName)
	}
	return kind + ":" + name
}
