//go:build unix

package serve

import (
	"os"
	"syscall"
	"testing"
)

// The file does not change, so only the signal can put it back in force.
func TestHangupReloads(t *testing.T) {
	const token = "0123456789abcdef0123456789abcdef"
	in := start(t, roomy, "-admin", "127.0.0.1:0", "-admin-token-file", writeFile(t, "token", token))
	send("PUT", in.Admin, "/v1/policy", trustLoopback+"limits: [{name: api, rate: 0/min}]", "Authorization", "Bearer "+token).expect(t, 200)
	get(in.Listen, "/").expect(t, 429)
	if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the file is in force", func() bool { return get(in.Listen, "/").status == 200 })
}
