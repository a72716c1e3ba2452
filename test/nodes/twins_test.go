//go:build nodes

package nodes

import "testing"

func TestTwins(t *testing.T) {
	scenario{suite: slowSuite, machines: []string{"vm-cloud-init", "vm-builder"}}.shouldRun(t)
}
