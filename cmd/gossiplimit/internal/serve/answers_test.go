package serve

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

const page = "https://app.example.com"

func expectReadable(t *testing.T, got answer) {
	t.Helper()
	origins, exposed := got.header["Access-Control-Allow-Origin"], fmt.Sprint(got.header["Access-Control-Expose-Headers"])
	if !slices.Equal(origins, []string{page}) || !strings.Contains(exposed, "Retry-After") {
		t.Errorf("a page cannot read %+v", got)
	}
}

func TestBrowserOnAnotherOrigin(t *testing.T) {
	in := startProxy(t, "limits: [{name: api, rate: 1/hour}]", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", page)
		w.Header().Set("Access-Control-Expose-Headers", "ETag")
	}, "-cors-origins", "http://localhost:5173, "+page+"/")
	for _, status := range []int{200, 429} {
		send("OPTIONS", in.Listen, "/", "", "Origin", page, "Access-Control-Request-Method", "PUT").expect(t, 200)
		got := send("PUT", in.Listen, "/", "", "Origin", page).expect(t, status)
		expectReadable(t, got)
		if status == 200 && !slices.Contains(got.header["Access-Control-Expose-Headers"], "ETag") {
			t.Errorf("the upstream's list is lost: %v", got.header)
		}
	}
	err := launch(t, roomy, "-cors-origins", "app.example.com").wait(t)
	if err == nil || !strings.Contains(err.Error(), "is not an origin") {
		t.Errorf("an origin with no scheme gives %v", err)
	}
}

func TestUpstreamsOwnRefusalStands(t *testing.T) {
	in := startProxy(t, "limits: [{name: api, rate: 8/hour}]", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("RateLimit", `"own";r=0;t=30`)
		w.WriteHeader(http.StatusTooManyRequests)
	})
	h := get(in.Listen, "/").expect(t, 429).header
	if !slices.Equal(h["Ratelimit"], []string{`"own";r=0;t=30`}) || h["X-Ratelimit-Remaining"] != nil {
		t.Errorf("the headers are %v", h)
	}
}

func TestTheStricterFieldsStand(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 4)), time.Unix(1_800_000_000, 0)
	own := http.Header{"Ratelimit": {`"api";r=2;t=20`}, "X-Ratelimit-Remaining": {"2"}, "X-Ratelimit-Reset": {"1800000020"}}
	for range 300 {
		left, wait := random.IntN(5), 10*random.IntN(5)
		forms := []http.Header{
			{"Ratelimit": {fmt.Sprintf(`"a";r=%d;t=%d`, left, wait)}},
			{"Ratelimit": {`"b";r=90;t=900, (c)`, fmt.Sprintf(`a;t=%d;r=%d`, wait, left)}},
			{"Ratelimit": {fmt.Sprintf("limit=9, remaining=%d, reset=%d", left, wait)}},
			{"Ratelimit-Remaining": {fmt.Sprint(left)}, "Ratelimit-Reset": {fmt.Sprint(wait)}},
			{"X-Ratelimit-Remaining": {fmt.Sprint(left, ".0")}, "X-Ratelimit-Reset": {fmt.Sprint(wait)}},
			{"X-Ratelimit-Remaining": {fmt.Sprint(left)}, "X-Ratelimit-Reset": {fmt.Sprint(now.Unix() + int64(wait))}},
		}
		sent := forms[random.IntN(len(forms))]
		got, want := sent.Clone(), own
		if left < 2 || left == 2 && wait > 20 {
			want = sent
		}
		mergeLimits(got, own, now)
		for name := range own {
			if !slices.Equal(got[name], want[name]) {
				t.Fatalf("%v becomes %v", sent, got)
			}
		}
	}
	for _, junk := range []string{"", ";;", `"a";r=x`, `"a";t=99`, "remaining=(1)", "NaN"} {
		got := http.Header{"Ratelimit": {junk}, "X-Ratelimit-Remaining": {junk}}
		mergeLimits(got, own, now)
		if !slices.Equal(got["Ratelimit"], own["Ratelimit"]) {
			t.Errorf("%q leaves %v", junk, got)
		}
	}
}
