package envoy

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// rateLimit is as much of an entry of Envoy's rate_limits as the docs use.
type rateLimit struct {
	Actions []struct {
		RemoteAddress *struct{} `yaml:"remote_address"`
		Generic       struct {
			Key   string `yaml:"descriptor_key"`
			Value string `yaml:"descriptor_value"`
		} `yaml:"generic_key"`
		Header struct {
			Name     string `yaml:"header_name"`
			Key      string `yaml:"descriptor_key"`
			Optional bool   `yaml:"skip_if_absent"`
		} `yaml:"request_headers"`
	}
	Hits *struct {
		Number uint64
		Format string
	} `yaml:"hits_addend"`
	AtEnd bool `yaml:"apply_on_stream_done"`
}

type headers map[string]string

// descriptor returns what Envoy makes of a request, or nil. A response that has
// x-tokens-used has used 300.
func (r *rateLimit) descriptor(h headers) *common.RateLimitDescriptor {
	d := new(common.RateLimitDescriptor)
	for _, a := range r.Actions {
		key, value := a.Header.Key, h[a.Header.Name]
		if a.RemoteAddress != nil {
			key, value = "remote_address", h["peer"]
		}
		if a.Generic.Key != "" {
			key, value = a.Generic.Key, a.Generic.Value
		}
		if value != "" {
			d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
		} else if !a.Header.Optional {
			return nil
		}
	}
	if r.Hits != nil {
		d.HitsAddend = wrapperspb.UInt64(r.Hits.Number)
		if r.Hits.Format != "" {
			if h["x-tokens-used"] == "" {
				return nil
			}
			d.HitsAddend.Value = 300
		}
	}
	return d
}

// findRateLimits returns the entries with actions, at any depth.
func findRateLimits(n *yaml.Node) (found []rateLimit) {
	var r rateLimit
	if n.Kind == yaml.MappingNode && n.Decode(&r) == nil && len(r.Actions) > 0 {
		return []rateLimit{r}
	}
	for _, child := range n.Content {
		found = append(found, findRateLimits(child)...)
	}
	return found
}

// admitted counts how many of 120 requests pass.
func (c client) admitted(config []rateLimit, h headers) (count int) {
	for range 120 {
		byEnd := make(map[bool][]*common.RateLimitDescriptor)
		for _, r := range config {
			if d := r.descriptor(h); d != nil {
				byEnd[r.AtEnd] = append(byEnd[r.AtEnd], d)
			}
		}
		if must(c.send(0, byEnd[false]...)).GetOverallCode() != ok {
			break
		}
		count++
		if len(byEnd[true]) > 0 {
			must(c.send(0, byEnd[true]...))
		}
	}
	return count
}

func TestTheDocsConfigurations(t *testing.T) {
	type flood struct {
		want int
		h    headers
	}
	post := func(peer, path, name, value string) headers {
		return headers{"peer": peer, ":method": "POST", ":authority": "example.com", ":path": path, name: value}
	}
	sections := map[string][]flood{
		"Set-up": {
			{100, post("203.0.113.3", "/", "authorization", "Bearer a")}, {0, post("203.0.113.3", "/", "authorization", "Bearer made-up")},
			{5, post("203.0.113.1", "/login", "", "")}, {5, post("203.0.113.2", "/login?x", "", "")},
		},
		"A budget charged at a stream's end": {
			{4, post("203.0.113.1", "/", "x-tokens-used", "300")}, {4, post("203.0.113.2", "/", "x-tokens-used", "300")},
			{0, post("203.0.113.1", "/", "authorization", "Bearer made-up")}, {100, post("203.0.113.3", "/", "", "")},
		},
	}
	page := string(must(os.ReadFile("../../../../docs/envoy.md")))
	tested := 0
	for _, section := range regexp.MustCompile(`\n##+ `).Split(page, -1) {
		title, _, _ := strings.Cut(section, "\n")
		blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(section, -1)
		if len(blocks) == 0 {
			continue
		}
		tested++
		t.Run(strings.ReplaceAll(title, "/", " "), func(t *testing.T) {
			var config yaml.Node
			if err := yaml.Unmarshal([]byte(blocks[0][1]), &config); err != nil || len(blocks) != 2 || sections[title] == nil {
				t.Fatalf("want Envoy's configuration, a policy, and cases here: %v", err)
			}
			c := start(t, blocks[1][1])
			for _, f := range sections[title] {
				if got := c.admitted(findRateLimits(&config), f.h); got != f.want {
					t.Errorf("%v: %d were admitted, want %d", f.h, got, f.want)
				}
			}
			if got := c.mistakes(); len(got) > 0 {
				t.Errorf("the mistakes counted are %v", got)
			}
		})
	}
	if tested != len(sections) {
		t.Errorf("the page has %d configurations, want %d", tested, len(sections))
	}
}

func TestTheSampleFilesHaveTheSetUpsActions(t *testing.T) {
	actionsIn := func(text []byte) []rateLimit {
		var config yaml.Node
		if err := yaml.Unmarshal(text, &config); err != nil {
			t.Fatal(err)
		}
		return findRateLimits(&config)
	}
	page := must(os.ReadFile("../../../../docs/envoy.md"))
	want := actionsIn(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1])
	for _, name := range []string{"envoy.yaml", "envoy-gateway.yaml"} {
		got := actionsIn(must(os.ReadFile("../../../../docs/envoy/" + name)))
		if len(got) == 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s has the actions %+v, want %+v", name, got, want)
		}
	}
}
