package webhook

import (
	"encoding/base64"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"

	"github.com/gossiplimit/gossiplimit/node"
)

func secretOf(letter string) string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
}

func readText(t *testing.T, text string) (Secrets, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadSecrets(file)
}

// send makes one attempt.
func send(t *testing.T, secrets Secrets, n node.Notice, receiver http.HandlerFunc) (time.Duration, error) {
	t.Helper()
	server := httptest.NewServer(receiver)
	defer server.Close()
	var log strings.Builder
	h := New(server.URL+"/s3cret", secrets, slog.New(slog.NewTextHandler(&log, nil)), prometheus.NewRegistry())
	defer h.Close()
	pause, err := h.Send(t.Context(), n)
	if strings.Contains(log.String(), "s3cret") || (err != nil) != (log.Len() > 0) {
		t.Errorf("%v, and logged %q", err, &log)
	}
	return pause, err
}

func TestTheSpecificationsLibraryVerifiesAPost(t *testing.T) {
	secrets, err := readText(t, "\ufeff"+secretOf("a")+"\r\n\r\n"+secretOf("b")+" \r\n")
	if err != nil {
		t.Fatal(err)
	}
	_, err = send(t, secrets, node.Notice{ID: "n1", Percent: 80}, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for letter, valid := range map[string]bool{"a": true, "b": true, "c": false} {
			verifier, _ := standard.NewWebhook(secretOf(letter))
			if err := verifier.Verify(body, r.Header); (err == nil) != valid {
				t.Errorf("with secret %s: %v", letter, err)
			}
		}
		got := gjson.GetBytes(body, "[type,data.percent,percent]").Raw
		if got != `["usage.mark_reached",80,80]` || r.Header.Get("Idempotency-Key") != "n1" {
			t.Errorf("got %s with %v", body, r.Header)
		}
	})
	if err != nil {
		t.Error(err)
	}
}

func TestOnlyASuccessEndsANotice(t *testing.T) {
	inAMinute := time.Now().Add(time.Minute).UTC().Format(http.TimeFormat)
	for _, c := range []struct {
		status      int // 0 breaks the connection
		retryAfter  string
		least, most time.Duration
	}{
		{204, "", 0, 0},
		{0, "", 0, 0},
		{302, "", 0, 0},
		{404, "", 0, 0},
		{500, "soon", 0, 0},
		{429, "120", 2 * time.Minute, 2 * time.Minute},
		{429, "99999999999999999999", time.Hour, 1 << 62},
		{503, inAMinute, time.Second, time.Minute},
		{410, "", time.Hour, time.Hour},
	} {
		pause, err := send(t, nil, node.Notice{}, func(w http.ResponseWriter, r *http.Request) {
			if c.status == 0 {
				panic(http.ErrAbortHandler)
			}
			if r.Method == http.MethodPost {
				w.Header().Set("Location", "/elsewhere")
				w.Header().Set("Retry-After", c.retryAfter)
				w.WriteHeader(c.status)
			}
		})
		if (err == nil) != (c.status == 204) || pause < c.least || pause > c.most {
			t.Errorf("%d with %q: %v, %v", c.status, c.retryAfter, pause, err)
		}
	}
}

func TestABadSecretIsRefusedAndNotShown(t *testing.T) {
	for _, text := range []string{"", "\n", "whsec_c2hvcnQ=", "whsec_c2hvcnQ!"} {
		if _, err := readText(t, text); err == nil || strings.Contains(err.Error(), "c2hv") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestTheDigestOfASecretIsKeyed(t *testing.T) {
	const digest = "0123456789abcdef0123456789abcdef"
	for _, c := range []struct {
		secrets Secrets
		secret  bool
		want    string
	}{
		{nil, false, digest},
		{nil, true, ""},
		// From: printf %s "$digest" | openssl dgst -sha256 -hmac key
		{Secrets{[]byte("key"), []byte("old")}, true, "c0e9fbb17bcc5f5aeab7cba7647a6dddc9be9a8cec0bac3b67d5d333e2f67b3d"},
	} {
		_, err := send(t, c.secrets, node.Notice{Digest: digest, Secret: c.secret}, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if gjson.GetBytes(body, "digest").Str != c.want || gjson.GetBytes(body, "data.digest").Str != c.want {
				t.Errorf("got %s, want the digest %q", body, c.want)
			}
		})
		if err != nil {
			t.Error(err)
		}
	}
}
