package policy

import (
	"net/http"
	"strings"
)

// router finds every pattern that matches a request, at a cost that follows the
// path's length and the number of matches rather than the number of patterns.
type router struct {
	targets []target
	anyHost branch
	hosts   children
}

// A branch stands for a path up to the end of a segment. A trailing slash is an
// empty last segment.
type branch struct {
	literals children
	wildcard *branch
	// exact ends here, and subtree takes a slash and whatever follows.
	exact, subtree []leaf
}

type leaf struct {
	target  int
	methods []string
}

// A mark is a matched target, and whether the match is sure or rests on one
// reading of the request among several.
type mark int

const doubtful mark = 1

func (m mark) target() int { return int(m >> 1) }
func (m mark) sure() bool  { return m&doubtful == 0 }

func (r *router) add(host string, p pattern, l leaf) {
	b := &r.anyHost
	if host != "" {
		b = r.hosts.grow(host)
	}
	for _, s := range p.segments {
		if !s.wild {
			b = b.literals.grow(s.text)
			continue
		}
		if b.wildcard == nil {
			b.wildcard = new(branch)
		}
		b = b.wildcard
	}
	if p.subtree {
		b.subtree = append(b.subtree, l)
	} else {
		b.exact = append(b.exact, l)
	}
}

// children holds branches by name. Most have only a few, which are quicker to
// compare than to hash.
type children struct {
	few []child
	all map[string]*branch
}

type child struct {
	name   string
	branch *branch
}

const fewChildren = 4

func (c *children) get(name string) *branch {
	if c.all != nil {
		return c.all[name]
	}
	for i := range c.few {
		if c.few[i].name == name {
			return c.few[i].branch
		}
	}
	return nil
}

func (c *children) grow(name string) *branch {
	if b := c.get(name); b != nil {
		return b
	}
	b := new(branch)
	if len(c.few) < fewChildren {
		c.few = append(c.few, child{name, b})
		return b
	}
	if c.all == nil {
		c.all = map[string]*branch{}
		for _, f := range c.few {
			c.all[f.name] = f.branch
		}
	}
	c.all[name] = b
	return b
}

func (r *router) find(marks []mark, method, host, path string) []mark {
	var forHost *branch
	if len(r.hosts.few) > 0 {
		forHost = r.hosts.get(cleanHost(host))
	}
	path, form := classify(path)
	q := query{method: method, escaped: form != formClean}
	if form != formOdd {
		return forHost.walk(r.anyHost.walk(marks, &q, path), &q, path)
	}
	q.doubt = doubtful
	for _, reading := range readings(path) {
		marks = forHost.walk(r.anyHost.walk(marks, &q, reading), &q, reading)
	}
	return marks
}

type query struct {
	method  string
	escaped bool
	doubt   mark
}

// walk takes the rest of a path, which is empty or begins with a slash.
func (b *branch) walk(marks []mark, q *query, rest string) []mark {
	for b != nil {
		if rest == "" {
			return collect(marks, b.exact, q.method, q.doubt)
		}
		if len(b.subtree) > 0 {
			marks = collect(marks, b.subtree, q.method, q.doubt)
		}
		if rest == "/" {
			// Many backends serve /login/ as /login.
			marks = collect(marks, b.exact, q.method, doubtful)
		}
		end := 1
		for end < len(rest) && rest[end] != '/' {
			end++
		}
		segment := rest[1:end]
		rest = rest[end:]
		if q.escaped {
			segment = unescape(segment)
		}
		if b.wildcard != nil && segment != "" {
			marks = b.wildcard.walk(marks, q, rest)
		}
		b = b.literals.get(segment)
	}
	return marks
}

func collect(marks []mark, leaves []leaf, method string, doubt mark) []mark {
	for i := range leaves {
		if l := &leaves[i]; l.takes(method) {
			marks = append(marks, mark(l.target<<1)|doubt)
		}
	}
	return marks
}

func (l *leaf) takes(method string) bool {
	for _, m := range l.methods {
		if m == method || strings.EqualFold(m, method) || m == http.MethodGet && strings.EqualFold(method, http.MethodHead) {
			return true
		}
	}
	return len(l.methods) == 0
}
