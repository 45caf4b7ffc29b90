//go:build e2e && unix

package e2e

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

// object has the fields that the test reads, of every kind in the manifest.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		ClusterIP string `yaml:"clusterIP"`
		NotReady  bool   `yaml:"publishNotReadyAddresses"`
		Template  struct{ Spec pod }
	}
}

type pod struct {
	Grace      int `yaml:"terminationGracePeriodSeconds"`
	Containers []struct {
		Args  []string
		Ports []struct {
			Name string
			Port int `yaml:"containerPort"`
		}
		Readiness probe `yaml:"readinessProbe"`
		Liveness  probe `yaml:"livenessProbe"`
		Mounts    []struct {
			Name string
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
	}
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// manifests gives the workload of each file in docs.
var manifests = map[string]string{
	"kubernetes.yaml":          "Deployment/gossiplimit",
	"kubernetes-stateful.yaml": "Deployment/gossiplimit",
}

func readManifest(t *testing.T, file string) map[string]object {
	objects := map[string]object{}
	for dec := yaml.NewDecoder(strings.NewReader(readFile(t, checkout, "docs", file))); ; {
		var o object
		err := dec.Decode(&o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must(t, err)
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
}

func TestKubernetesManifests(t *testing.T) {
	for file, workload := range manifests {
		t.Run(file, func(t *testing.T) { testManifest(t, readManifest(t, file), workload) })
	}
}

// The variant is a copy, so that it can be applied alone. It must not fall behind.
func TestStatefulManifestHasAllOfThePlainOne(t *testing.T) {
	stateful := readFile(t, checkout, "docs", "kubernetes-stateful.yaml")
	differs := regexp.MustCompile(`^\s*(#|terminationGracePeriodSeconds:)`)
	for line := range strings.Lines(readFile(t, checkout, "docs", "kubernetes.yaml")) {
		if differs.MatchString(line) {
			continue
		}
		_, rest, found := strings.Cut(stateful, line)
		if !found {
			t.Fatalf("kubernetes-stateful.yaml lacks %q", line)
		}
		stateful = rest
	}
}

func testManifest(t *testing.T, objects map[string]object, workload string) {
	pod := objects[workload].Spec.Template.Spec
	if len(pod.Containers) != 1 {
		t.Fatalf("%d containers", len(pod.Containers))
	}
	container := pod.Containers[0]
	// The binary parses every flag before -h, and then starts nothing.
	run(t, "", binary, append(slices.Clone(container.Args), "-h")...)

	flags, ports, mounts := map[string]string{}, map[string]string{}, map[string]string{}
	for _, arg := range container.Args[1:] {
		name, value, _ := strings.Cut(arg, "=")
		flags[name] = value
	}
	for _, p := range container.Ports {
		ports[p.Name] = ":" + strconv.Itoa(p.Port)
	}
	for _, m := range container.Mounts {
		mounts[m.Name] = m.Path
	}
	if peers := objects["Service/"+flags["-gossip-join"]].Spec; peers.ClusterIP != "None" || !peers.NotReady {
		t.Error("-gossip-join names no headless service that lists pods before they are ready")
	}
	if flags["-listen"] != ports["http"] || flags["-admin"] != ports["admin"] {
		t.Errorf("the ports %v are not those of the flags", ports)
	}
	if path.Dir(flags["-policy"]) != mounts["policy"] || path.Dir(flags["-gossip-key-file"]) != mounts["keys"] {
		t.Errorf("the mounts %v do not hold the flags' files", mounts)
	}
	dsnFile := flags["-state-dsn-file"]
	if strings.TrimSuffix(dsnFile, "/dsn") != mounts["state"] {
		t.Errorf("-state-dsn-file is %q, and the secret is at %q", dsnFile, mounts["state"])
	}
	if flags["-cluster-name"] == "" {
		t.Error("there is no -cluster-name")
	}
	var stop time.Duration
	if dsnFile != "" {
		stop = 10 * time.Second // for the last write
	}
	for _, name := range []string{"-drain-delay", "-shutdown-timeout", "-leave-timeout"} {
		d, err := time.ParseDuration(flags[name])
		must(t, err)
		stop += d
	}
	if grace := time.Duration(pod.Grace) * time.Second; grace <= stop {
		t.Errorf("a stop may take %v, and the grace period is %v", stop, grace)
	}

	// Run it, with local files in place of the volumes and no address but loopback.
	dir := t.TempDir()
	flags["-policy"] = writeFile(t, dir, "policy", objects["ConfigMap/gossiplimit-policy"].Data[path.Base(flags["-policy"])])
	flags["-gossip-key-file"] = writeFile(t, dir, "keys", run(t, "", binary, "keygen"))
	flags["-upstream"] = startSlowUpstream(t).url
	if dsnFile != "" {
		// The probes must pass even if the database is down. Nothing listens in this folder.
		flags["-state-dsn-file"] = writeFile(t, dir, "dsn", "host="+dir)
	}
	var args []string
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		if !slices.Contains([]string{"-listen", "-admin", "-gossip-bind", "-gossip-join"}, name) {
			args = append(args, name+"="+flags[name])
		}
	}
	p := serve(t, binary, args...)
	for _, probe := range []probe{container.Readiness, container.Liveness} {
		if status := get(t, p.Admin, probe.Get.Path, "").status; probe.Get.Port != "admin" || status != http.StatusOK {
			t.Errorf("the probe %+v got status %d", probe.Get, status)
		}
	}
}
