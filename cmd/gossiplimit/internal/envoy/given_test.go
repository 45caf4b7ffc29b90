package envoy

import (
	"maps"
	"math"
	"slices"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	kind "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func withLimit(text string, perHour uint32) *common.RateLimitDescriptor {
	d := parse(text)
	d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: perHour, Unit: kind.RateLimitUnit_HOUR}
	return d
}

// passes returns how many of ten calls are admitted.
func (c client) passes(descriptors ...*common.RateLimitDescriptor) (count int) {
	for range 10 {
		if must(c.send(0, descriptors...)).GetOverallCode() == ok {
			count++
		}
	}
	return count
}

func TestADescriptorsOwnLimitApplies(t *testing.T) {
	c := start(t, "call_site_limits: true\nlimits: [{name: api, rate: 1/hour}]")
	for want, call := range map[int][]*common.RateLimitDescriptor{
		0: {withLimit("api=nil", 0)},
		1: {parse("api=ann")},
		3: {withLimit("api=bob", 3)},
		4: {withLimit("client=cat", 4)},
		5: {parse("client=dan"), withLimit("limit=api", 5)},
		6: {withLimit("tenant=eve", 6)},
		7: {withLimit("tenant=fay", 7)},
	} {
		if got := c.passes(call...); got != want {
			t.Errorf("%v: %d pass, want %d", call, got, want)
		}
	}
	if len(c.mistakes()) > 0 {
		t.Errorf("logged:\n%s", c.log)
	}
}

func TestAttributesAndTheQueryReachTheCheck(t *testing.T) {
	for _, by := range []string{"attr:a", "query:q", "cookie:c", "param:p", "host"} {
		c := start(t, `limits: [{name: api, by: [client, "`+by+`"], rate: 2/hour, match: {path: "/{p}"}}]`)
		first := c.passes(parse("client=ann,attr:a=1"), parse("path=/1?q=1,host=one,header:Cookie=c=1"))
		second := c.passes(parse("client=ann,attr:a=2"), parse("path=/2?q=2,host=two,header:Cookie=c=2"))
		if first != 2 || second != 2 || len(c.mistakes()) > 0 {
			t.Errorf("by %s: %d and %d pass; logged:\n%s", by, first, second, c.log)
		}
	}
}

func TestALimitByStatusCountsEveryCallAndSaysSo(t *testing.T) {
	c := start(t, "limits: [{name: login, rate: 2/hour, count_status: [401], explicit: true, hidden: true}]")
	if got := c.passes(parse("login=ann")); got != 2 || !maps.Equal(c.mistakes(), map[string]int{noStatus: 10}) {
		t.Errorf("%d pass, with mistakes %v", got, c.mistakes())
	}
	if r := c.ask("login=ann"); r.GetStatuses()[0].GetCurrentLimit() != nil || len(r.GetResponseHeadersToAdd()) != 1 {
		t.Errorf("a hidden limit answers %v", r)
	}
}

func TestAHashEarnsNoNewAllowance(t *testing.T) {
	c := start(t, `limits: [{name: api, by: ["param:p", "query:q"], rate: 2/hour, match: {path: "/{p}"}}]`)
	c.passes(parse("path=/a?q=a"))
	for _, path := range []string{"/a?q=a#1", "/a?b=#&q=a", "/a#%2F1?q=a"} {
		if got := c.passes(parse("path=" + path)); got != 0 {
			t.Errorf("%s: %d pass", path, got)
		}
	}
}

func TestEachUnitOfAnOwnLimitIsItsWindow(t *testing.T) {
	for unit, want := range map[kind.RateLimitUnit]string{
		kind.RateLimitUnit_SECOND: "3/s", kind.RateLimitUnit_MINUTE: "3/min", kind.RateLimitUnit_HOUR: "3/hour",
		kind.RateLimitUnit_DAY: "3/day", kind.RateLimitUnit_MONTH: "3/month", kind.RateLimitUnit_YEAR: "3/365d",
		kind.RateLimitUnit_UNKNOWN: "",
	} {
		if got := rateOf(&common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 3, Unit: unit}); got.String() != want {
			t.Errorf("%v: got %q, want %q", unit, got, want)
		}
	}
}

func TestAnOwnLimitThatFitsNoOneLimitIsReported(t *testing.T) {
	for _, text := range []string{"client=ann", "tenant=eve"} {
		c := start(t, "limits: [{name: api, rate: 20/hour}, {name: other, rate: 20/hour}]")
		if got := c.passes(withLimit(text, 3)); got != 10 || c.mistakes()[ownLimitIgnored] != 10 {
			t.Errorf("%s: %d pass, with mistakes %v", text, got, c.mistakes())
		}
	}
}

func TestAnOversizeCallIsNotReadWhole(t *testing.T) {
	data := must(proto.Marshal(&rls.RateLimitRequest{Descriptors: slices.Repeat([]*common.RateLimitDescriptor{parse("api=a")}, 1000)}))
	var call rls.RateLimitRequest
	if err := unmarshal(data, call.ProtoReflect()); err != nil || len(call.GetDescriptors()) != maxListed+1 {
		t.Errorf("read %d descriptors: %v", len(call.GetDescriptors()), err)
	}
}

func TestAnOwnLimitsUnitMultiplier(t *testing.T) {
	c := start(t, "limits: [{name: api, rate: 1/hour}]")
	d := parse("api=ann")
	d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 10, Unit: kind.RateLimitUnit_SECOND, UnitMultiplier: wrapperspb.UInt32(30)}
	got := must(c.send(0, d)).GetStatuses()[0].GetCurrentLimit()
	if got.GetRequestsPerUnit() != 10 || got.GetUnit() != rls.RateLimitResponse_RateLimit_SECOND || got.GetUnitMultiplier().GetValue() != 30 {
		t.Errorf("the limit is %v, want 10 in 30 s", got)
	}
	d = withLimit("api=bob", 10)
	d.Limit.UnitMultiplier = wrapperspb.UInt32(math.MaxUint32)
	if got := c.passes(d); got != 1 || c.mistakes()[ownLimitIgnored] != 10 {
		t.Errorf("under an endless window %d pass, and the mistakes are %v", got, c.mistakes())
	}
}

func TestALonePartOfTheRequestMeetsOnlyItsOwnLimit(t *testing.T) {
	c := start(t, "limits: [{name: user, rate: 2/hour}, {name: remote_address, by: ip, rate: 5/hour}, {name: path, rate: 7/hour}]")
	for text, want := range map[string]int{"remote_address=203.0.113.1": 5, "remote_address=203.0.113.2": 5, "user=ann": 2, "path=/a": 7, "path=/b": 7} {
		if got := c.passes(parse(text)); got != want {
			t.Errorf("%s: %d pass, want %d", text, got, want)
		}
	}
	if got := c.passes(parse("path=/a?x")); got != 0 {
		t.Errorf("with a query, %d more pass", got)
	}
	if len(c.mistakes()) > 0 {
		t.Errorf("logged:\n%s", c.log)
	}
}
