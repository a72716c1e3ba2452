package v1alpha1

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeStateRevision is a part of the files of one revision. The controller makes and removes them.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type NodeStateRevision struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Parts is how many there are. Their Data, joined, is a tar archive under gzip.
	Parts int    `json:"parts"`
	Data  []byte `json:"data"`
}

// NodeStateRevisionList is a list of them.
//
// +kubebuilder:object:root=true
type NodeStateRevisionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeStateRevision `json:"items"`
}

// The files at the top of a revision's archive.
const (
	// VendoredFile is what trueup takes as the states' path.
	VendoredFile = "trueup-vendored.json"
	ValuesFile   = "values.json"
)

// PartName returns the name of one of a subject's NodeStateRevisions, counted from 0.
func (s Subject) PartName(part int) string { return s.Name() + "." + strconv.Itoa(part) }
