package adminclient

import "testing"

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		":9090": "http://localhost:9090", "0.0.0.0:9090": "http://localhost:9090", "[::1]:9090": "http://[::1]:9090",
		"https://host.example/limiter/metrics": "https://host.example/limiter",
	} {
		if u, err := baseURL(typed); err != nil || u.String() != want {
			t.Errorf("%s gave %v, %v", typed, u, err)
		}
	}
}
