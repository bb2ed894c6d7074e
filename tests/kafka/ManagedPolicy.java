import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses some topic settings, as managed clusters do. The broker's own topics may have them. */
public class ManagedPolicy implements CreateTopicPolicy {
    @Override
    public void validate(RequestMetadata request) {
        for (var name : Set.of("segment.ms", "compression.type")) {
            if (request.configs().containsKey(name) && !request.topic().startsWith("__")) {
                throw new PolicyViolationException(name + " cannot be set on this cluster");
            }
        }
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
