package envoy

import (
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	kind "github.com/envoyproxy/go-control-plane/envoy/type/v3"
)

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// mistakes returns the metric's kinds that are above 0.
func (c client) mistakes() map[string]int {
	counts := make(map[string]int)
	for _, family := range must(c.registry.Gather()) {
		for _, m := range family.GetMetric() {
			if count := int(m.GetCounter().GetValue()); family.GetName() == "gossiplimit_mistakes_total" && count > 0 {
				counts[m.GetLabel()[0].GetValue()] = count
			}
		}
	}
	return counts
}

const routed = `
exempt: {paths: [/healthz]}
limits: [{name: login, by: ip, rate: 50/hour, match: {path: /login}}]`

func TestAMistakeIsCountedAndLoggedOnce(t *testing.T) {
	own := parse("login=203.0.113.1")
	own.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 5, Unit: kind.RateLimitUnit_UNKNOWN}
	for _, tc := range []struct {
		descriptor   *common.RateLimitDescriptor
		kind, advice string
	}{
		{parse("header_match=login"), unknownDescriptor, "descriptor_key: limit"},
		{parse("generic_key=s3cret"), unknownDescriptor, "login"},
		{parse("PATH=/login?key=s3cret,token=s3cret"), unknownDescriptor, "lower case"},
		{new(common.RateLimitDescriptor), unknownDescriptor, "generic_key"},
		{parse("remote_address=203.0.113.1,token=s3cret"), noLimitMatches, "path"},
		{parse("path=/login,token=s3cret"), noClient, "remote_address: {}"},
		{parse("limit=login"), noClient, "by: global"},
		{parse("login=s3cret,remote_address=s3cret"), badAddress, "remote_address: {}"},
		{own, ownLimitIgnored, "unit"},
	} {
		c := start(t, routed)
		c.ask("path=/healthz")
		for range 3 {
			if r := must(c.send(0, tc.descriptor)); r.GetOverallCode() != ok {
				t.Errorf("%v: got %v", tc.descriptor, r)
			}
		}
		log := c.log.String()
		if !maps.Equal(c.mistakes(), map[string]int{tc.kind: 3}) || strings.Count(log, tc.kind) != 1 ||
			!strings.Contains(log, tc.advice) || strings.Contains(log, "s3cret") {
			t.Errorf("%v: counted %v, and logged:\n%s", tc.descriptor, c.mistakes(), log)
		}
	}
}

func TestNoMisspeltKeyIsSilent(t *testing.T) {
	c, random := start(t, routed), rand.New(rand.NewPCG(14, 7))
	sent := 0
	for _, key := range []string{"remote_address", "method", "host", "path", "token", "client", "plan", "limit", "generic_key", "login"} {
		at := random.IntN(len(key))
		for _, wrong := range []string{key[:at] + key[at+1:], key[:at+1] + key[at:], strings.ToUpper(key), key + "\n"} {
			c.ask(wrong + "=s3cret")
			sent++
		}
	}
	if log := c.log.String(); c.mistakes()[unknownDescriptor] != sent || strings.Contains(log, "s3cret") || strings.Contains(log, "\n]") {
		t.Errorf("of %d, counted %v, and logged:\n%s", sent, c.mistakes(), log)
	}
}
