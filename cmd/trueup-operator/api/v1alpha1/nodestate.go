package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// NodeState is some states, and the nodes that are to have them. Whoever may write one is root on those nodes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=trueup
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 200",message="the name has at most 200 characters"
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.revision.id`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Up-to-date",type=integer,JSONPath=`.status.upToDate`
// +kubebuilder:printcolumn:name="Pending",type=integer,JSONPath=`.status.pending`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.failed`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Commit",type=string,priority=1,JSONPath=`.status.revision.commit`
type NodeState struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeStateSpec `json:"spec"`
	// +optional
	Status NodeStateStatus `json:"status,omitzero"`
}

// NodeStateList is a list of them.
//
// +kubebuilder:object:root=true
type NodeStateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeState `json:"items"`
}

// Mode says whether nodes are changed.
//
// +kubebuilder:validation:Enum=Apply;Plan
type Mode string

// The modes.
const (
	ModeApply Mode = "Apply"
	ModePlan  Mode = "Plan"
)

// DrainPolicy says for which changes a node is drained.
//
// +kubebuilder:validation:Enum=WhenDisruptive;Always;Never
type DrainPolicy string

// The policies.
const (
	DrainWhenDisruptive DrainPolicy = "WhenDisruptive"
	DrainAlways         DrainPolicy = "Always"
	DrainNever          DrainPolicy = "Never"
)

// NodeStateSpec is what is to be rolled out, where, and how.
type NodeStateSpec struct {
	// NodeSelector picks the nodes. With {} that is all of them.
	NodeSelector metav1.LabelSelector `json:"nodeSelector"`
	Source       Source               `json:"source"`
	// Values are those of the root module's variables.
	//
	// +kubebuilder:pruning:PreserveUnknownFields
	Values *runtime.RawExtension `json:"values,omitempty"`
	// ValuesFrom are more values, which are sensitive. A later one wins.
	ValuesFrom []ValuesSource `json:"valuesFrom,omitempty"`
	// +kubebuilder:default={}
	// +optional
	Rollout Rollout `json:"rollout,omitzero"`
	// Mode Plan has each node report what would change, and changes none.
	//
	// +kubebuilder:default=Apply
	Mode Mode `json:"mode,omitempty"`
	// Interval is how often each node is checked for drift, and the source for a new commit.
	//
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="it is a time such as 10m, of at least 1s"
	Interval *metav1.Duration `json:"interval,omitempty"`
	// Suspend holds the rollout, the repairs, the plans and the new nodes. A run that has begun is finished.
	Suspend bool `json:"suspend,omitempty"`
}

// Source is where the states are.
//
// +kubebuilder:validation:XValidation:rule="[has(self.inline), has(self.configMap), has(self.url)].exists_one(x, x)",message="give one of inline, configMap and url"
// +kubebuilder:validation:XValidation:rule="has(self.url) || !(has(self.checksum) || has(self.signedBy))",message="checksum and signedBy are for a url"
type Source struct {
	// Inline has the text of each file, by its path.
	Inline map[string]string `json:"inline,omitempty"`
	// ConfigMap has a file for each key.
	ConfigMap *Reference `json:"configMap,omitempty"`
	// URL is that of a git repository, as URL//subdir?ref=main, or of an archive.
	URL string `json:"url,omitempty"`
	// Checksum is an archive's: sha256:…, or the URL of a list of sums.
	Checksum string `json:"checksum,omitempty"`
	// SignedBy are public keys, one of which must have signed the commit.
	SignedBy []string `json:"signedBy,omitempty"`
	// SecretRef has what git logs in with: username and password, or ssh-privatekey and known_hosts.
	SecretRef *Reference `json:"secretRef,omitempty"`
}

// Reference names an object in the operator's namespace.
type Reference struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// ValuesSource is where sensitive values are.
type ValuesSource struct {
	SecretRef SecretValues `json:"secretRef"`
}

// SecretValues is a Secret in the operator's namespace, in which each key is a variable.
type SecretValues struct {
	Reference `json:",inline"`
	// Key takes the values from the YAML or JSON under this one key instead.
	Key string `json:"key,omitempty"`
}

// Rollout says how nodes take their turns.
type Rollout struct {
	// MaxUnavailable is how many of its nodes may be in a turn, for any NodeState, or not Ready. A percentage is rounded down, to at least 1.
	//
	// +kubebuilder:default=1
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')",message="it is a number from 1, or a percentage such as 10%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// MaxFailures is how many nodes may fail before the rollout stops.
	//
	// +kubebuilder:default=0
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 : self.matches('^([1-9]?[0-9]|100)%$')",message="it is a number, or a percentage such as 10%"
	MaxFailures *intstr.IntOrString `json:"maxFailures,omitempty"`
	// Drain WhenDisruptive drains a node if its plan restarts kubelet, switches the runtime or reboots.
	//
	// +kubebuilder:default=WhenDisruptive
	Drain DrainPolicy `json:"drain,omitempty"`
	// DrainTimeout is how long a drain may take. The node is then put back, and is tried again after as long.
	//
	// +kubebuilder:default="15m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="it is a time such as 15m, of at least 1s"
	DrainTimeout *metav1.Duration `json:"drainTimeout,omitempty"`
	// AllowReboot lets a reboot block reboot its node.
	AllowReboot bool `json:"allowReboot,omitempty"`
	// AllowRestart also restarts services that have restart = "manual".
	AllowRestart bool `json:"allowRestart,omitempty"`
	// AllowPrune prunes also what may have been dropped by mistake.
	AllowPrune bool `json:"allowPrune,omitempty"`
}

// Revision is one version of a NodeState's files and values.
type Revision struct {
	ID string `json:"id"`
	// Commit is the source's, or its checksum, if it has a url.
	Commit string `json:"commit,omitempty"`
	// HasSecrets means that it has values from Secrets.
	HasSecrets bool `json:"hasSecrets,omitempty"`
}

// NodeStateStatus is how far the rollout is.
type NodeStateStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Revision is the latest that is valid, and RevisionGeneration the last generation of the spec that has given it.
	Revision           *Revision `json:"revision,omitempty"`
	RevisionGeneration int64     `json:"revisionGeneration,omitempty"`
	// Complete is the last revision whose rollout was. New nodes get it, and so do repairs on those that Revision has not reached.
	Complete *Revision `json:"complete,omitempty"`
	// Stopped is the id of Revision, once its rollout has been stopped for good.
	Stopped string `json:"stopped,omitempty"`
	// +optional
	Nodes int `json:"nodes"`
	// +optional
	UpToDate int `json:"upToDate"`
	// +optional
	Pending int `json:"pending"`
	// +optional
	Failed int `json:"failed"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// The conditions of a NodeState.
const (
	// ConditionValid means that the source could be read, and has passed the checks.
	ConditionValid = "Valid"
	// ConditionPlanned means that every node has a plan or a report for the revision.
	ConditionPlanned = "Planned"
	// ConditionReady means that every node is up to date.
	ConditionReady = "Ready"
	// ConditionFailed means that more nodes have failed than may.
	ConditionFailed = "Failed"
)
