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

const guideManifest = "guide/kubernetes.yaml"

// manifests gives the name of the Deployment in each file of docs.
var manifests = map[string]string{
	"kubernetes.yaml":          "gossiplimit",
	"kubernetes-stateful.yaml": "gossiplimit",
	guideManifest:              "saas",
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
	for file := range manifests {
		if file != guideManifest { // TestTheGuidesServiceInProduction runs that one
			t.Run(file, func(t *testing.T) { testManifest(t, file) })
		}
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

// checkManifest wants a manifest's parts to agree, and returns its container's flags and probes.
func checkManifest(t *testing.T, file, program string) (flags map[string]string, probes []probe) {
	objects := readManifest(t, file)
	pod := objects["Deployment/"+manifests[file]].Spec.Template.Spec
	if len(pod.Containers) != 1 {
		t.Fatalf("%d containers", len(pod.Containers))
	}
	container := pod.Containers[0]
	// The binary parses every flag before -h, and then starts nothing.
	run(t, "", program, append(slices.Clone(container.Args), "-h")...)

	flags, ports, mounts := map[string]string{}, map[string]string{}, map[string]string{}
	for _, arg := range container.Args {
		if name, value, isFlag := strings.Cut(arg, "="); isFlag {
			flags[name] = value
		}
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
	if dsnFile != "" || file == guideManifest {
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
	return flags, []probe{container.Readiness, container.Liveness}
}

// testManifest runs serve, with local files in place of the volumes and no address but loopback.
func testManifest(t *testing.T, file string) {
	flags, probes := checkManifest(t, file, binary)
	dir, objects := t.TempDir(), readManifest(t, file)
	flags["-policy"] = writeFile(t, dir, "policy", objects["ConfigMap/gossiplimit-policy"].Data[path.Base(flags["-policy"])])
	flags["-gossip-key-file"] = writeFile(t, dir, "keys", run(t, "", binary, "keygen"))
	flags["-upstream"] = startSlowUpstream(t).url
	if flags["-state-dsn-file"] != "" {
		// The probes must pass even if the database is down. Nothing listens in this folder.
		flags["-state-dsn-file"] = writeFile(t, dir, "dsn", "host="+dir)
	}
	var args []string
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		if !slices.Contains([]string{"-listen", "-admin", "-gossip-bind", "-gossip-join"}, name) {
			args = append(args, name+"="+flags[name])
		}
	}
	wantProbesPass(t, serve(t, binary, args...), probes)
}

func wantProbesPass(t *testing.T, p *process, probes []probe) {
	for _, probe := range probes {
		if status := get(t, p.Admin, probe.Get.Path, "").status; probe.Get.Port != "admin" || status != http.StatusOK {
			t.Errorf("the probe %+v got status %d", probe.Get, status)
		}
	}
}
