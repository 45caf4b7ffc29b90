package envoy

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	kind "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

func TestARequestOverSeveralDescriptorsCountsItsOwnClient(t *testing.T) {
	c := start(t, `
limits:
  - {name: addresses, by: ip, rate: 10/hour, match: {method: POST, host: example.com, path: /login}}
  - {name: tokens, by: token, rate: 10/hour, plans: {pro: 20/hour}, match: {path: /login}}
  - {name: tenants, by: "header:X-Tenant", rate: 10/hour}
  - {name: named, by: ip, rate: 10/hour, match: {path: /elsewhere}}`)
	random := rand.New(rand.NewPCG(14, 5))
	for i := range 40 {
		address, token, tenant := fmt.Sprint("203.0.113.", i), fmt.Sprint("t", i), fmt.Sprint("n", i)
		entries := []string{
			"remote_address=" + address + []string{"", ":50001"}[random.IntN(2)], "method=POST", "host=example.com", "path=/login?a",
			"token=" + []string{"", "Bearer ", " bearer\t"}[random.IntN(3)] + token, "header:x-tenant=" + tenant, "plan=pro",
		}
		random.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
		texts := []string{"generic_key=named"}
		for group := range slices.Chunk(entries, 1+random.IntN(len(entries))) {
			texts = append(texts, strings.Join(group, ","))
		}
		c.ask(texts...)
		got := [...]int64{c.used("addresses", address), c.used("tokens", token), c.used("tenants", tenant), c.used("named", address)}
		if got != [...]int64{1, 1, 1, 1} {
			t.Errorf("%q used %v, want 1 of each", texts, got)
		}
	}
	if got := c.mistakes(); len(got) > 0 {
		t.Errorf("the mistakes counted are %v", got)
	}
}

func TestAPlanBesideALimitsNameIsForThatLimit(t *testing.T) {
	c := start(t, "limits: [{name: a, rate: 10/hour, plans: {pro: 20/hour}}, {name: b, rate: 10/hour, plans: {pro: 20/hour}}]")
	if st := c.ask("a=x,plan=pro", "b=x").GetStatuses(); st[0].GetLimitRemaining() != 19 || st[1].GetLimitRemaining() != 9 {
		t.Errorf("got %v", st)
	}
}

func TestSpellingsOfOneClientShareACounter(t *testing.T) {
	c := start(t, `limits: [{name: tokens, by: token, rate: 1/hour}, {name: hosts, by: "header:Host", rate: 1/hour}, {name: ips, by: ip, rate: 1/hour}]`)
	for _, pair := range [][2]string{
		{"limit=tokens,token=Basic dTpw", "limit=tokens,token=basic  dTpw"},
		{"limit=hosts,header:Host=example.com", "limit=hosts,header:host=EXAMPLE.com.:443"},
		{"limit=ips,remote_address=2001:db8::1", "limit=ips,remote_address=[2001:db8::1]:443"},
	} {
		if first, second := c.ask(pair[0]).GetOverallCode(), c.ask(pair[1]).GetOverallCode(); first != ok || second != over {
			t.Errorf("%q: got %v and %v", pair, first, second)
		}
	}
}

// swapper sends other bytes in place of a mark, as Go's protobuf will not.
type swapper struct {
	encoding.CodecV2
	mark, bytes []byte
}

func (s swapper) Marshal(v any) (mem.BufferSlice, error) {
	data, err := s.CodecV2.Marshal(v)
	return mem.BufferSlice{mem.SliceBuffer(bytes.ReplaceAll(data.Materialize(), s.mark, s.bytes))}, err
}

func TestBytesThatAreNotUTF8AreDecided(t *testing.T) {
	c := start(t, "limits: [{name: api, by: token, rate: 1/hour}]")
	random := rand.New(rand.NewPCG(14, 6))
	for _, text := range []string{"token=a@@@@", "token=b@@@@,path=/@@@@?q=@@@@", "api=c@@@@", "limit=api,@@@@=d@@@@"} {
		for i := range byte(8) {
			raw := []byte{0xf8 + i, byte(0x80 + random.IntN(0x80)), byte(0x80 + random.IntN(0x80)), 0xff}
			send := func() rls.RateLimitResponse_Code {
				in := &rls.RateLimitRequest{Domain: "@@@@", Descriptors: []*common.RateLimitDescriptor{parse(text)}}
				swap := grpc.ForceCodecV2(swapper{encoding.GetCodecV2("proto"), []byte("@@@@"), raw})
				return must(rls.NewRateLimitServiceClient(c.conn).ShouldRateLimit(t.Context(), in, swap)).GetOverallCode()
			}
			if first, second := send(), send(); first != ok || second != over {
				t.Errorf("%s with %q, which should be a client of its own: got %v and %v", text, raw, first, second)
			}
		}
	}
}

func TestLongHeadersInEveryDescriptorAreDecided(t *testing.T) {
	c := start(t, "limits: [{name: api, by: global, rate: 0/hour}]")
	if r := c.ask(slices.Repeat([]string{"path=/?" + strings.Repeat("a", 60<<10)}, maxListed)...); r.GetOverallCode() != over {
		t.Errorf("got %v", r.GetOverallCode())
	}
}

func TestTheCodecReadsWhatProtobufDoes(t *testing.T) {
	d := withHits("a=b,c=", -7)
	d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 5, Unit: kind.RateLimitUnit_HOUR}
	whole := must(proto.Marshal(&rls.RateLimitRequest{Domain: "edge", HitsAddend: 3, Descriptors: []*common.RateLimitDescriptor{d, {}, parse("e=f")}}))
	for size := range len(whole) + 1 {
		var got, want rls.RateLimitRequest
		err, wantErr := codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(whole[:size])}, &got), proto.Unmarshal(whole[:size], &want)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(&got, &want) {
			t.Errorf("of %d bytes: got %v, %v; want %v, %v", size, &got, err, &want, wantErr)
		}
	}
}
