package recipes_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const before = "../../bench/peers/ports/ports_test.go"

var (
	marked = regexp.MustCompile(`(?ms)^(?://|#) recipe\n(.*?)\n+(?://|#) end$`)
	fenced = regexp.MustCompile("(?ms)^```(?:go|yaml|python)\n(.*?)\n```$")
)

func read(file string) string {
	return strings.ReplaceAll(string(must(os.ReadFile(file))), "\r\n", "\n")
}

func blocks(pattern *regexp.Regexp, file string) (all []string) {
	for _, match := range pattern.FindAllStringSubmatch(read(file), -1) {
		all = append(all, match[1])
	}
	return all
}

func TestThePageShowsTheCodeThatRuns(t *testing.T) {
	var code []string
	for _, file := range append(must(filepath.Glob("*_test.go")), "try_limiter.py") {
		code = append(code, blocks(marked, file)...)
	}
	for _, file := range []string{"tenants.yaml", "ports.yaml"} {
		code = append(code, strings.TrimSpace(read(file)))
	}
	shown := blocks(fenced, "../recipes.md")
	for _, block := range code {
		if !slices.Contains(shown, block) {
			t.Errorf("the page lacks:\n%s", block)
		}
	}
	for _, block := range shown {
		if !slices.Contains(code, block) {
			t.Errorf("no file has:\n%s", block)
		}
	}
}

func TestNoPortIsLongerThanWhatItReplaces(t *testing.T) {
	replaced, ports := blocks(marked, before), blocks(marked, "ports_test.go")
	if len(replaced) != 3 || len(ports) != 3 {
		t.Fatalf("%d ports replace %d", len(ports), len(replaced))
	}
	for i, port := range ports {
		was, is := strings.Count(replaced[i], "\n")+1, strings.Count(port, "\n")+1
		t.Logf("%d lines replace %d", is, was)
		if is > was {
			t.Errorf("this is longer than what it replaces:\n%s", port)
		}
	}
}
