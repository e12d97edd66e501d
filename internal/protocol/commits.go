package protocol

// CommitsPath is the manager's route for a HubCommit. It answers with the commit that the run's first pod has found.
const CommitsPath = "/v1/commits"

// HubCommit is what a revision on the Hugging Face Hub stood for when a pod looked it up.
type HubCommit struct {
	// Revision names the repository and the branch or tag.
	Revision string `json:"revision"`
	Commit   string `json:"commit"`
}
