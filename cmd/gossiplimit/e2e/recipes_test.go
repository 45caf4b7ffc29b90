//go:build e2e && unix

package e2e

import (
	"crypto/rand"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func TestThePythonRecipe(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3 is not installed")
	}
	token := rand.Text()
	c := &cluster{t, binary, []string{
		"-call-site-limits", "-cluster-name", rand.Text(), "-max-hold", "5s",
		"-listen", "", "-api-listen", "127.0.0.1:0", "-api-token-file", writeFile(t, t.TempDir(), "token", token),
	}}
	args := []string{"-B", "try_limiter.py", token}
	for _, p := range c.start(3) {
		args = append(args, "http://"+regexp.MustCompile(`"api":"([^"]+)"`).FindStringSubmatch(p.log())[1])
	}
	const want = `admitted 10 refused 5 True
while one runs [429, 429, 429]
afterwards [200, 200, 200]
cost: it cannot be negative
`
	if got := run(t, filepath.Join(checkout, "docs", "recipes"), "python3", args...); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}
