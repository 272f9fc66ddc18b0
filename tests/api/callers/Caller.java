import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Files;
import java.nio.file.Path;

/** Sends the requests that test_other_clients.py lists, with the defaults of Java's HttpClient. */
public class Caller {
    public static void main(String[] args) throws Exception {
        for (String line : Files.readAllLines(Path.of("requests.tsv"))) {
            String[] cells = line.split("\t");
            Path file = Path.of(cells[3]);
            var body = Files.size(file) == 0 ? BodyPublishers.noBody() : BodyPublishers.ofFile(file);
            if (args.length > 1 && Files.size(file) > 0) {
                body = BodyPublishers.fromPublisher(body);
            }
            var request = HttpRequest.newBuilder(URI.create(cells[1]))
                .method(cells[0], body)
                .header("Authorization", args[0])
                .header("Content-Type", cells[2]);
            // A new client offers the upgrade to HTTP/2 whatever the last one learned.
            var answer = HttpClient.newHttpClient().send(request.build(), BodyHandlers.ofFile(Path.of(cells[4])));
            System.out.println(answer.statusCode());
        }
    }
}
