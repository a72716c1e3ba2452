package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeReport has the name of a node. The controller says in its spec what that is to do, and the node's agent reports in its status.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=trueup
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.overview`
// +kubebuilder:printcolumn:name="Turn",type=string,JSONPath=`.spec.turn.state`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NodeReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NodeReportSpec `json:"spec"`
	// +optional
	Status NodeReportStatus `json:"status,omitzero"`
}

// NodeReportList is a list of them.
//
// +kubebuilder:object:root=true
type NodeReportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeReport `json:"items"`
}

// NodeReportSpec is the controller's part.
type NodeReportSpec struct {
	// Assignments are the revisions that the node plans. It applies one only in a turn.
	Assignments []Assignment `json:"assignments,omitempty"`
	Turn        *Turn        `json:"turn,omitempty"`
}

// Subject is one revision of one NodeState.
type Subject struct {
	// +kubebuilder:validation:MaxLength=200
	State string `json:"state"`
	// +kubebuilder:validation:MaxLength=20
	Revision string `json:"revision"`
}

// Name is that of the subject's NodeStateRevision, and of its Secret.
func (s Subject) Name() string { return s.State + "-" + s.Revision }

// Assignment is a revision for a node.
type Assignment struct {
	Subject  `json:",inline"`
	Interval metav1.Duration `json:"interval"`
	// Allow has trueup's flags, such as --allow-reboot.
	Allow     []string `json:"allow,omitempty"`
	Suspended bool     `json:"suspended,omitempty"`
	// Joining means that the node is new, and waits for no other.
	Joining bool `json:"joining,omitempty"`
	// Secrets is set if the revision has sensitive values.
	Secrets *Sealed `json:"secrets,omitempty"`
}

// Sealed is values that are encrypted with age. It is empty until the node has told its key.
type Sealed struct {
	Recipient string `json:"recipient,omitempty"`
	Data      []byte `json:"data,omitempty"`
}

// Turn lets a node apply a revision.
type Turn struct {
	Subject `json:",inline"`
	ID      string      `json:"id"`
	Since   metav1.Time `json:"since"`
	// Drain means that the node is drained for it.
	Drain bool `json:"drain,omitempty"`
	// Gentle means that the node must give the turn back if its plan has become disruptive.
	Gentle bool `json:"gentle,omitempty"`
	// WasReady means that the turn lasts until the node is Ready again.
	WasReady bool `json:"wasReady,omitempty"`
	// Cleared means that the node may begin.
	Cleared bool `json:"cleared,omitempty"`
}

// Phase is how a node stands to a revision.
//
// +kubebuilder:validation:Enum=Pending;Applying;UpToDate;Waiting;Paused;Failed;PlanFailed
type Phase string

// The phases.
const (
	// PhasePending means that its plan has changes.
	PhasePending  Phase = "Pending"
	PhaseApplying Phase = "Applying"
	PhaseUpToDate Phase = "UpToDate"
	// PhaseWaiting means that all is done but a reboot, a restart or a prune which the rollout does not allow.
	PhaseWaiting Phase = "Waiting"
	// PhasePaused means that somebody has run trueup pause on the node.
	PhasePaused     Phase = "Paused"
	PhaseFailed     Phase = "Failed"
	PhasePlanFailed Phase = "PlanFailed"
)

// NodeReportStatus is the agent's part.
type NodeReportStatus struct {
	// Recipient is the node's public age key.
	//
	// +kubebuilder:validation:MaxLength=100
	Recipient string `json:"recipient,omitempty"`
	// Overview has the phase of each run.
	Overview string `json:"overview,omitempty"`
	Runs     []Run  `json:"runs,omitempty"`
}

// Run is the latest plan or apply of an assignment that has had any news.
type Run struct {
	Subject `json:",inline"`
	Phase   Phase `json:"phase"`
	// Since is when it came to this, by the node's clock.
	Since metav1.Time `json:"since"`
	// Turn is the id of the last turn that it has taken.
	Turn string `json:"turn,omitempty"`
	// Disruptive means that the plan restarts kubelet, switches the runtime or reboots.
	Disruptive bool `json:"disruptive,omitempty"`
	// Reached means that the node has been up to date with it, and Applied that it has made changes for that.
	Reached bool `json:"reached,omitempty"`
	Applied bool `json:"applied,omitempty"`
	// HasFailed means that an apply has failed, and the node has not been up to date since.
	HasFailed bool `json:"hasFailed,omitempty"`
	// Message is the first error, or else a count of the changes.
	Message string  `json:"message,omitempty"`
	Report  *Report `json:"report,omitempty"`
}

// Report is trueup's own, without what was unchanged, and cut to size. It holds no sensitive value.
type Report struct {
	// Command is plan or apply.
	Command   string   `json:"command"`
	Resources []Result `json:"resources,omitempty"`
	// Notes are its errors and warnings.
	Notes []string `json:"notes,omitempty"`
	// Omitted counts the resources that there was no room for.
	Omitted int `json:"omitted,omitempty"`
	// RolledBack means that files were put back after a failure.
	RolledBack bool `json:"rolledBack,omitempty"`
}

// Result is what has become of one resource, or would.
type Result struct {
	Address string `json:"address"`
	Status  string `json:"status"`
	// Detail has its error or its reason, and its changes with their diffs.
	Detail string `json:"detail,omitempty"`
}

// RunOf returns the run for a subject, or nil.
func (s *NodeReportStatus) RunOf(subject Subject) *Run {
	for i := range s.Runs {
		if s.Runs[i].Subject == subject {
			return &s.Runs[i]
		}
	}
	return nil
}

// AssignmentOf returns the assignment for a subject, or nil.
func (s *NodeReportSpec) AssignmentOf(subject Subject) *Assignment {
	for i := range s.Assignments {
		if s.Assignments[i].Subject == subject {
			return &s.Assignments[i]
		}
	}
	return nil
}
