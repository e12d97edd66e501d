package protocol

// ProxyVariables say how to reach the outside. An added container gets the main container's under PodVariablePrefix.
var ProxyVariables = []string{"HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"}

// PodVariablePrefix keeps whatever else comes along through envFrom from having any effect.
const PodVariablePrefix = "JOBWIRE_MAIN_"
