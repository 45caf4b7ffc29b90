//go:build e2e && unix

package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"
)

// controlPlane is Kubernetes with no nodes: its controllers create pods, and none runs.
type controlPlane struct {
	url, token string
	client     *http.Client
}

func startControlPlane(t *testing.T) *controlPlane {
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	dir := t.TempDir()
	etcd, etcdPeer, addr := "http://"+freeAddr(t, 26000), "http://"+freeAddr(t, 28000), freeAddr(t, 30000)
	spawn(t, "etcd", "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", etcdPeer, "--initial-advertise-peer-urls", etcdPeer, "--initial-cluster", "default="+etcdPeer)

	k := &controlPlane{url: "https://" + addr, token: rand.Text()}
	host, port, err := net.SplitHostPort(addr)
	must(t, err)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	keyFile := writeFile(t, dir, "key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	server := spawn(t, "kube-apiserver", "--etcd-servers", etcd, "--cert-dir", dir,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "192.0.2.0/24", "--authorization-mode", "RBAC",
		"--token-auth-file", writeFile(t, dir, "tokens", k.token+",test,test,system:masters\n"),
		"--service-account-issuer", k.url, "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)

	certFile, roots := filepath.Join(dir, "apiserver.crt"), x509.NewCertPool()
	k.client = &http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	await(t, "the API server's /readyz", "ok", func() string {
		if server.ended() {
			t.Fatalf("kube-apiserver ended: %v", server.exitErr)
		}
		cert, _ := os.ReadFile(certFile) // the server has yet to write it
		roots.AppendCertsFromPEM(cert)
		a, _ := k.call(t, "GET", "/readyz", "")
		return a.body
	})
	kubeconfig := writeFile(t, dir, "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}],
  users: [{name: test, user: {token: %q}}],
  contexts: [{name: test, context: {cluster: test, user: test}}]}`, k.url, certFile, k.token))
	spawn(t, "kube-controller-manager", "--kubeconfig", kubeconfig, "--secure-port", "0", "--leader-elect=false",
		"--controllers", "serviceaccount,deployment,replicaset,disruption")
	return k
}

func (k *controlPlane) call(t *testing.T, method, path, document string) (answer, error) {
	req, err := http.NewRequestWithContext(t.Context(), method, k.url+path, strings.NewReader(document))
	must(t, err)
	req.Header.Set("Authorization", "Bearer "+k.token)
	req.Header.Set("Content-Type", "application/yaml")
	res, err := k.client.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return answer{res.StatusCode, res.Header, string(body)}, err
}

func (k *controlPlane) read(t *testing.T, path, field string) gjson.Result {
	a, err := k.call(t, "GET", path, "")
	must(t, err)
	return gjson.Get(a.body, field)
}

// apply creates a manifest's objects in a new namespace under Pod Security "restricted".
// It returns the server's objections, to which an unknown field belongs too.
func (k *controlPlane) apply(t *testing.T, namespace, manifest string) (objections []string) {
	create := func(path, document string) {
		a, err := k.call(t, "POST", path+"?fieldValidation=Strict", document)
		must(t, err)
		objections = append(objections, a.header["Warning"]...)
		if a.status != http.StatusCreated {
			objections = append(objections, a.body)
		}
	}
	create("/api/v1/namespaces", fmt.Sprintf(`
metadata:
  name: %s
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}`, namespace))
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var o struct {
			Version string `yaml:"apiVersion"`
			Kind    string
		}
		must(t, yaml.Unmarshal([]byte(document), &o))
		group := "/apis/" + o.Version
		if o.Version == "v1" {
			group = "/api/v1"
		}
		create(fmt.Sprintf("%s/namespaces/%s/%ss", group, namespace, strings.ToLower(o.Kind)), document)
	}
	return objections
}

func TestManifestsOnARealAPIServer(t *testing.T) {
	k := startControlPlane(t)
	for file, name := range manifests {
		t.Run(file, func(t *testing.T) {
			manifest, namespace := readFile(t, checkout, "docs", file), strings.ReplaceAll(strings.TrimSuffix(file, ".yaml"), "/", "-")
			if objections := k.apply(t, namespace, manifest); len(objections) > 0 {
				t.Fatal(strings.Join(objections, "\n"))
			}
			await(t, "pods admitted", 3, func() int64 {
				return k.read(t, "/api/v1/namespaces/"+namespace+"/pods", "items.#").Int()
			})
			await(t, "pods under the disruption budget", 3, func() int64 {
				return k.read(t, "/apis/policy/v1/namespaces/"+namespace+"/poddisruptionbudgets/"+name, "status.expectedPods").Int()
			})

			// The server does object to a manifest that is wrong.
			for want, wrong := range map[string]string{
				"podsecurity": strings.Replace(manifest, "drop: [ALL]", "drop: []", 1),
				"unknown":     strings.Replace(manifest, "maxSkew", "maxSkw", 1),
			} {
				objections := strings.Join(k.apply(t, namespace+"-"+want, wrong), "\n")
				if !strings.Contains(strings.ToLower(objections), want) {
					t.Errorf("no %q among the objections to a wrong manifest: %s", want, objections)
				}
			}
		})
	}
}
