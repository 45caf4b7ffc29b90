package accesslog

import "strings"

const (
	cloudFront = "AWS CloudFront"
	// cloudFrontColumns opens the default #Fields line, which grep or tail may have dropped.
	cloudFrontColumns = "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) " +
		"cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol"
)

// directive reads a line of the W3C extended format's header, and reports whether line is one.
func (p *parser) directive(line string) bool {
	names, ok := strings.CutPrefix(line, "#Fields:")
	if ok {
		p.columns = strings.Fields(names)
	}
	return ok || strings.HasPrefix(line, "#Version:")
}

// isCloudFront reports whether a line has all its columns. A common log line may
// have tabs too, but it has quotes, which CloudFront escapes.
func (p *parser) isCloudFront(line string) bool {
	return strings.Count(line, "\t") >= max(1, len(p.columns)-1) && !strings.Contains(line, `"`)
}

// readCloudFront reads the columns by the names that CloudFront's JSON has too.
func (p *parser) readCloudFront(line string) (*record, error) {
	p.names.reset()
	for _, name := range p.columns {
		var text string
		text, line, _ = strings.Cut(line, "\t")
		p.names.offer(p.names.known[name], text)
	}
	r, err := p.names.record()
	if err != nil || r.format != cloudFront+jsonSuffix {
		return nil, errUnknown
	}
	r.format = cloudFront
	return r, nil
}
