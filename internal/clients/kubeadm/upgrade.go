package kubeadm

import "fmt"

// Minor returns the minor version of a release of Kubernetes, or 0 for none.
func Minor(release string) (minor int) {
	_, _ = fmt.Sscanf(release, "1.%d", &minor) // it stays 0
	return minor
}

// CheckStep refuses a way from one release to another that kubeadm does not go.
func CheckStep(from, to string) error {
	switch {
	case Minor(to) > Minor(from)+1:
		return fmt.Errorf("this node has %s, and %s would skip a minor version; upgrade to 1.%d first", from, to, Minor(from)+1)
	case Minor(to) < Minor(from):
		return fmt.Errorf("this node has %s, and there is no way back to the minor version of %s; declare %[1]s, or reset the node", from, to)
	}
	return nil
}
