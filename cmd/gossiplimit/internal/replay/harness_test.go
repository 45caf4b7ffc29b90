package replay

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

const root = "../../../.."

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// oneLimit returns a policy whose limit has these keys.
func oneLimit(keys string) string { return "limits:\n- {name: api, " + keys + "}\n" }

// output replays a log from standard input.
func output(t testing.TB, policy, log string, flags ...string) string {
	t.Helper()
	var out, errs strings.Builder
	args := append([]string{"-policy", write(t, policy)}, flags...)
	if err := Run(t.Context(), args, cli.IO{In: strings.NewReader(log), Out: &out, Err: &errs}); err != nil {
		t.Fatal(err)
	}
	if errs.Len() > 0 {
		t.Errorf("off a terminal, standard error got %q", errs.String())
	}
	return out.String()
}

func reportOf(t testing.TB, policy, log string, flags ...string) (rep report) {
	t.Helper()
	if err := json.Unmarshal([]byte(output(t, policy, log, append(flags, "-json")...)), &rep); err != nil {
		t.Fatal(err)
	}
	return rep
}

func decisionsOf(t testing.TB, policy, log string, flags ...string) (all []decision) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "decisions")
	output(t, policy, log, append(flags, "-decisions", path)...)
	for line := range strings.Lines(read(t, path)) {
		var d decision
		if err := json.Unmarshal([]byte(line), &d); err != nil {
			t.Fatal(err)
		}
		all = append(all, d)
	}
	return all
}

// pattern has + for each admitted request and - for each refused one.
func pattern(decisions []decision) string {
	var b strings.Builder
	for _, d := range decisions {
		b.WriteString(map[bool]string{true: "+", false: "-"}[d.Allowed])
	}
	return b.String()
}

// at returns a JSON line dated so many milliseconds into a minute. Fields come as
// names and values in turn.
func at(ms int, client string, fields ...string) string {
	when := time.Date(2025, time.March, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(ms) * time.Millisecond)
	object := map[string]string{"time": when.Format(time.RFC3339Nano), "client": client, "method": "GET", "path": "/"}
	for i := 0; i < len(fields); i += 2 {
		object[fields[i]] = fields[i+1]
	}
	line, _ := json.Marshal(object) // strings always marshal
	return string(line) + "\n"
}

func clf(w io.Writer, client string, when time.Time, path string) {
	fmt.Fprintf(w, "%s - - [%s] \"GET %s HTTP/1.1\" 200 512 \"-\" \"curl/8.5.0\" 0.050\n", client, when.Format("02/Jan/2006:15:04:05 -0700"), path)
}

func trace(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(root, "..", "shared", "traces", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the public log %s is not beside the checkout", name)
	}
	return read(t, path)
}

func rosterOf(t testing.TB, p *compiled.Policy) *roster {
	t.Helper()
	source, err := policy.Parse(p.Marshal())
	if err != nil {
		t.Fatal(err)
	}
	cluster, err := sim.New(sim.Config{Policy: source, ClusterSize: 1})
	if err != nil {
		t.Fatal(err)
	}
	return newRoster(p, cluster)
}
