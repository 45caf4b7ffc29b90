//go:build e2e && unix

package e2e

import (
	"context"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	fence    = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	link     = regexp.MustCompile(`\]\(([^):]+)\)`) // with no scheme
	heading  = regexp.MustCompile(`(?m)^#+ (.*)`)
	noAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	indent   = regexp.MustCompile(`(?m)^[ \t]+`)
	prompted = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*\n)`)
	ownPort  = regexp.MustCompile(`(?:127\.0\.0\.1|localhost|0\.0\.0\.0| ):[1-9]\d{3}\b`)
)

// TestDocs checks every page: its links lead somewhere, its Go stands in code that tests
// run, and its commands succeed.
func TestDocs(t *testing.T) {
	pages, code := docsAndTestedCode(t)
	wantAtLeast(t, "pages", len(pages), 10)
	for _, page := range pages {
		t.Run(page, func(t *testing.T) {
			text, commands := readFile(t, checkout, page), ""
			checkLinks(t, page, fence.ReplaceAllString(text, ""))
			for _, block := range fence.FindAllStringSubmatch(text, -1) {
				switch language, body := block[1], block[2]; language {
				case "go":
					if !slices.ContainsFunc(code, func(file string) bool { return shows(body, file) }) {
						t.Errorf("no tested file has:\n%s", body)
					}
				case "sh", "bash", "shell":
					commands += body
				case "console":
					for _, line := range prompted.FindAllStringSubmatch(body, -1) {
						commands += line[1]
					}
				}
			}
			if commands != "" {
				runCommands(t, page, commands)
			}
		})
	}
}

// docsAndTestedCode returns the names of the pages, and the unindented text of each Go file that has a test beside it.
func docsAndTestedCode(t *testing.T) (pages, code []string) {
	root := os.DirFS(checkout)
	must(t, fs.WalkDir(root, ".", func(name string, file fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case file.IsDir() && (name == ".git" || name == ".tools"):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			pages = append(pages, name)
		case path.Ext(name) == ".go":
			if tests, _ := fs.Glob(root, path.Dir(name)+"/*_test.go"); len(tests) > 0 {
				code = append(code, indent.ReplaceAllString(readFile(t, checkout, name), ""))
			}
		}
		return nil
	}))
	return pages, code
}

// shows reports whether a block's lines stand in a file, in order. A blank line or "// ..." may skip some.
func shows(block, file string) bool {
	block = strings.ReplaceAll(indent.ReplaceAllString(block, ""), "// ...\n", "\n")
	for lines := range strings.SplitSeq(block, "\n\n") {
		var found bool
		if _, file, found = strings.Cut(file, strings.TrimSpace(lines)); !found {
			return false
		}
	}
	return true
}

func checkLinks(t *testing.T, page, prose string) {
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		file, anchor, _ := strings.Cut(match[1], "#")
		if file == "" {
			file = path.Base(page)
		}
		target := filepath.Join(checkout, path.Dir(page), file)
		if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(readFile(t, target)), anchor) {
			t.Errorf("the link %s leads nowhere", match[1])
		}
	}
}

// anchors returns those that GitHub gives a page's headings.
func anchors(page string) (all []string) {
	for _, match := range heading.FindAllStringSubmatch(fence.ReplaceAllString(page, ""), -1) {
		all = append(all, strings.ReplaceAll(noAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

// runCommands runs a page's commands after testdata/docs.bash, in a folder with the files that they name.
// Each port becomes a free one on loopback.
func runCommands(t *testing.T, page, commands string) {
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer upstream.Close()
	addrs := map[string]string{"3000": upstream.Listener.Addr().String()}
	localize := func(text string) string {
		return ownPort.ReplaceAllStringFunc(text, func(addr string) string {
			host, port, _ := strings.Cut(addr, ":")
			if addrs[port] == "" {
				addrs[port] = freeAddr(t, 10000+2000*len(addrs))
			}
			if host == " " { // as in -listen :8080
				return host + addrs[port]
			}
			return addrs[port]
		})
	}

	dir, tools := t.TempDir(), t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/docs")))
	must(t, os.Symlink(filepath.Join(checkout, "testdata"), filepath.Join(dir, "testdata")))
	writeFile(t, dir, "keys", run(t, "", binary, "keygen"))
	writeFile(t, dir, "admin.token", adminToken)
	writeFile(t, dir, "api.token", adminToken)
	if page == "docs/guide.md" { // what the reader has typed
		for _, file := range []string{"main.go", "routes.go", "policy.yaml"} {
			writeFile(t, dir, file, localize(readFile(t, checkout, "docs", "guide", file)))
		}
	}
	for _, tool := range strings.Fields("cat curl jq make openssl sed sha256sum sleep") {
		program, err := exec.LookPath(tool)
		if err != nil {
			t.Skipf("the commands need %s", tool)
		}
		must(t, os.Symlink(program, filepath.Join(tools, tool)))
	}

	script := localize(readFile(t, "testdata/docs.bash") + commands)
	writeFile(t, dir, "script", strings.ReplaceAll(script, "/path/to/gossiplimit", checkout))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute) // the guide's commands build a program
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", `PATH=$0; . ./script >log 2>&1`, tools)
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(ownEnvironment(), "BINARY="+binary, "CHECKOUT="+checkout, "FULL_PATH="+os.Getenv("PATH"))
	must(t, cmd.Start())
	err := cmd.Wait()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // what the script has left running, if anything
	t.Log(readFile(t, dir, "log"))
	must(t, err)
}
