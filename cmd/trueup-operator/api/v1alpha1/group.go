// Package v1alpha1 has the operator's objects. Their comments are the descriptions in the CRDs.
//
// +kubebuilder:object:generate=true
// +groupName=trueup.internal
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Group is the API group, and the prefix of the keys below.
const Group = "trueup.internal"

const (
	// StartupTaint keeps pods off a new node until its states have been applied.
	StartupTaint = Group + "/startup"
	// CordonedAnnotation is on a node for as long as the operator has it cordoned.
	CordonedAnnotation = Group + "/cordoned"
	// RetryAnnotation is a part of a NodeState's revision, so that a new value starts the rollout again.
	RetryAnnotation = Group + "/retry"
	// StateLabel is on a revision's objects, and has the uid of their NodeState.
	StateLabel = Group + "/state"
)

// GroupVersion returns the group and the version of these objects.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: Group, Version: "v1alpha1"}
}

// AddToScheme registers the objects.
func AddToScheme(s *runtime.Scheme) {
	s.AddKnownTypes(GroupVersion(), &NodeState{}, &NodeStateList{}, &NodeReport{}, &NodeReportList{}, &NodeStateRevision{}, &NodeStateRevisionList{})
	metav1.AddToGroupVersion(s, GroupVersion())
}
