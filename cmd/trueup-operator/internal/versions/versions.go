// Package versions tells which of two copies of an object is the later. A watch may bring one that is older than our own write.
package versions

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// IsLater reports whether a is a later version than b. If that cannot be told, it is taken to be.
func IsLater(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err != nil || order > 0
}
