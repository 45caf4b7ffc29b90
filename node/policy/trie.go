package policy

import (
	"net/http"
	"strings"
	"unicode/utf8"
)

// router finds every pattern that matches a request, at a cost that follows the
// path's length and the number of matches rather than the number of patterns.
type router struct {
	targets []target
	anyHost branch
	// domains holds the hosts written *.example.com, as .example.com.
	hosts, domains children
	// strict keeps apart paths that differ in letter case or a trailing slash.
	strict bool
}

// A branch stands for a path up to the end of a segment.
type branch struct {
	literals children
	wildcard *branch
	// capitals holds the literals that have a capital letter, by their folded names.
	capitals map[string][]*branch
	// stems has the literals that may be followed by a format suffix. It stands
	// for the same path as this branch. longest is the length of its longest.
	stems   *branch
	longest int
	// exact ends here, slashed ends with one slash more, and subtree takes a
	// slash and whatever follows.
	exact, slashed, subtree []leaf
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
	if domain, ok := strings.CutPrefix(host, "*"); ok {
		b = r.domains.grow(domain)
	} else if host != "" {
		b = r.hosts.grow(host)
	}
	for _, s := range p.segments {
		if s.format && !s.wild {
			stem := r.literal(ensure(&b.stems), s.text)
			stem.exact, b.stems.longest = append(stem.exact, l), max(b.stems.longest, len(s.text))
		}
		if s.wild {
			b = ensure(&b.wildcard)
		} else {
			b = r.literal(b, s.text)
		}
	}
	switch {
	case p.subtree:
		b.subtree = append(b.subtree, l)
	case p.slashed:
		b.slashed = append(b.slashed, l)
	default:
		b.exact = append(b.exact, l)
	}
}

func ensure(b **branch) *branch {
	if *b == nil {
		*b = new(branch)
	}
	return *b
}

// literal returns the branch below b that has this name, and adds it if need be.
func (r *router) literal(b *branch, name string) *branch {
	if next := b.literals.get(name); next != nil {
		return next
	}
	next := b.literals.grow(name)
	folded := string(appendFolded(nil, name))
	if folded != name && !r.strict {
		if b.capitals == nil {
			b.capitals = map[string][]*branch{}
		}
		b.capitals[folded] = append(b.capitals[folded], next)
	}
	return next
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

// getBytes is get for a name that would otherwise be copied into a string.
func (c *children) getBytes(name []byte) *branch {
	if c.all != nil {
		return c.all[string(name)]
	}
	for i := range c.few {
		if c.few[i].name == string(name) {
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
	if len(r.hosts.few)+len(r.domains.few) > 0 {
		host = CleanHost(host)
	}
	path, form := classify(path)
	q := query{method: method, escaped: form >= formEscaped, loose: !r.strict, fold: form >= formCapitals && !r.strict}
	if form != formOdd {
		return r.walk(marks, &q, host, path, 0)
	}
	for _, reading := range readings(path) {
		marks = r.walk(marks, &q, host, reading, doubtful)
	}
	return marks
}

type query struct {
	method  string
	escaped bool
	// loose is set if a trailing slash may come or go, and fold if the path may
	// have a capital letter that a backend would ignore.
	loose, fold bool
}

func (r *router) walk(marks []mark, q *query, host, path string, doubt mark) []mark {
	marks = r.anyHost.walk(marks, q, path, doubt)
	if len(r.hosts.few) > 0 {
		marks = r.hosts.get(host).walk(marks, q, path, doubt)
	}
	if len(r.domains.few) > 0 {
		for i := max(1, len(host)-maxName); i < len(host); i++ {
			if host[i] == '.' {
				marks = r.domains.get(host[i:]).walk(marks, q, path, doubt)
			}
		}
	}
	return marks
}

// walk takes the rest of a path, which is empty or begins with a slash.
func (b *branch) walk(marks []mark, q *query, rest string, doubt mark) []mark {
	for b != nil {
		if rest == "" {
			if len(b.slashed)+len(b.subtree) > 0 && q.loose {
				// Many backends serve /items as /items/.
				marks = collect(marks, b.slashed, q.method, doubtful)
				marks = collect(marks, b.subtree, q.method, doubtful)
			}
			return collect(marks, b.exact, q.method, doubt)
		}
		if len(b.subtree) > 0 {
			marks = collect(marks, b.subtree, q.method, doubt)
		}
		if rest == "/" {
			if q.loose {
				// Many backends serve /login/ as /login.
				marks = collect(marks, b.exact, q.method, doubtful)
			}
			return collect(marks, b.slashed, q.method, doubt)
		}
		end := 1
		for end < len(rest) && rest[end] != '/' {
			end++
		}
		segment, below := rest[1:end], rest[end:]
		if q.escaped {
			segment = unescape(segment)
		}
		if b.wildcard != nil && segment != "" {
			marks = b.wildcard.walk(marks, q, below, doubt)
		}
		switch {
		case b.stems == nil:
		case below == "":
			marks = b.stems.collectStems(marks, q, segment, doubt)
		case below == "/" && q.loose:
			marks = b.stems.collectStems(marks, q, segment, doubtful)
		}
		next := b.literals.get(segment)
		if q.fold || b.capitals != nil {
			// Express and ASP.NET ignore letter case.
			lower, others := b.anyCase(segment)
			if lower != next {
				marks = lower.walk(marks, q, below, doubtful)
			}
			for _, other := range others {
				if other != next {
					marks = other.walk(marks, q, below, doubtful)
				}
			}
		}
		b, rest = next, below
	}
	return marks
}

// collectStems takes a last segment with each of its possible formats dropped. Backends
// agree only on a format that is one suffix.
func (b *branch) collectStems(marks []mark, q *query, segment string, doubt mark) []mark {
	last := strings.LastIndexByte(segment, '.')
	end := min(len(segment), utf8.UTFMax*b.longest+1) // another case of a letter may take more bytes
	for n := nextStem(segment, 0); n < end; n = nextStem(segment, n) {
		same := b.literals.get(segment[:n])
		switch {
		case same == nil:
		case n == last && last < len(segment)-1:
			marks = collect(marks, same.exact, q.method, doubt)
		default:
			marks = collect(marks, same.exact, q.method, doubtful)
		}
		if !q.fold && b.capitals == nil {
			continue
		}
		lower, others := b.anyCase(segment[:n])
		if lower != nil && lower != same {
			marks = collect(marks, lower.exact, q.method, doubtful)
		}
		for _, other := range others {
			if other != same {
				marks = collect(marks, other.exact, q.method, doubtful)
			}
		}
	}
	return marks
}

// anyCase returns the literals that spell segment in lower case, and with capitals.
func (b *branch) anyCase(segment string) (lower *branch, others []*branch) {
	if len(b.literals.few) == 0 {
		return nil, nil
	}
	var room [128]byte
	folded := appendFolded(room[:0], segment)
	return b.literals.getBytes(folded), b.capitals[string(folded)]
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
		if m == method || takesMethod(m, method) {
			return true
		}
	}
	return len(l.methods) == 0
}

func takesMethod(listed, method string) bool {
	return strings.EqualFold(listed, method) || listed == http.MethodGet && strings.EqualFold(method, http.MethodHead)
}
