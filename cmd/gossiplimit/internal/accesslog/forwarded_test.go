package accesslog

import (
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestAForwardedAddressIsReadWhereverItStands(t *testing.T) {
	const request = `[03/Mar/2026:12:00:01 +0000] "GET /a HTTP/1.1" 200 5`
	trusting := Options{Policy: compile(t, "trusted_proxies: [10.0.0.0/8]")}
	for _, layout := range []string{
		`"LIST" 10.0.0.5 - - @`, `LIST 10.0.0.5 - - @`, `[LIST] 10.0.0.5 - ann @`, `api.example:443 "LIST" 10.0.0.5 - - @`,
		`10.0.0.5 "LIST" - - @`, `10.0.0.5 (LIST) - - @`, `10.0.0.5 - [LIST] - - @`, `10.0.0.5 - - "LIST" @`,
		`10.0.0.5 - - @ "-" "curl" rt=0.1 xff="LIST"`, `10.0.0.5 - - @ http_x_forwarded_for=LIST rt=0.1`,
	} {
		for _, list := range []string{"203.0.113.1", "203.0.113.1, 10.0.0.7", "203.0.113.1,10.0.0.7", "unknown, 203.0.113.1"} {
			line := strings.NewReplacer("@", request, "LIST", list).Replace(layout)
			if got := mustRead(t, line, trusting).Entries[0]; got.Client != "203.0.113.1" || got.Path != "/a" {
				t.Errorf("%s gives %+v", line, got)
			}
			if log := mustRead(t, line, Options{}); log.Entries[0].Client != "10.0.0.5" || log.Untrusted != 1 {
				t.Errorf("with no trusted proxy, %s gives %+v", line, log)
			}
		}
		line := strings.NewReplacer("@", request, "LIST", "-").Replace(layout)
		if got := mustRead(t, line, trusting).Entries[0]; got.Client != "10.0.0.5" {
			t.Errorf("%s gives %+v", line, got)
		}
	}
	if log := mustRead(t, `"203.0.113.1" lb.example - - `+request, trusting); log.Untrusted != 1 {
		t.Errorf("behind a peer that has a name: %+v", log)
	}
	for head, want := range map[string]string{
		`"203.0.113.1, 10.0.0.7" - - `: "203.0.113.1", `[2001:db8::1] - - `: "2001:db8::1", `192.0.2.9:443 10.0.0.5 - - `: "10.0.0.5",
	} {
		if got := mustRead(t, head+request, trusting).Entries[0]; got.Client != want {
			t.Errorf("%s gives %+v", head, got)
		}
	}
}

func TestSpellingsOfAStatus(t *testing.T) {
	p, err := policy.Parse([]byte("limits: [{name: login, rate: 3/min, count_status: [401]}]"))
	if err != nil {
		t.Fatal(err)
	}
	logins, err := compiled.Compile(p)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{
		`401`: 401, `401.0`: 401, `4.01e2`: 401, `"401.0"`: 401, `"401 Unauthorized"`: 401, `401.5`: 0, `"NaN"`: 0, `-1`: 0, `null`: 0,
	} {
		line := `{"time": "2026-03-03T12:00:01Z", "remote_addr": "192.0.2.1", "status": ` + text + "}"
		if got := mustRead(t, line, Options{Policy: logins}).Entries[0].Status; got != want {
			t.Errorf("%s gives %d, want %d", text, got, want)
		}
	}
}
