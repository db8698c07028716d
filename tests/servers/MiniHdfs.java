import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** A namenode and a datanode on loopback, in the working folder, until standard input ends. */
public class MiniHdfs {
    public static void main(String[] ports) throws Exception {
        Configuration configuration = new Configuration();
        configuration.set("dfs.datanode.address", "127.0.0.1:" + ports[1]);
        // With a fixed port for data, the others would listen on every interface.
        configuration.set("dfs.datanode.http.address", "127.0.0.1:0");
        configuration.set("dfs.datanode.ipc.address", "127.0.0.1:0");
        configuration.set("dfs.datanode.hostname", "127.0.0.1");
        configuration.set("dfs.blocksize", "4m");
        configuration.set("dfs.heartbeat.interval", "1s");
        File folder = new File("data").getAbsoluteFile();
        MiniDFSCluster cluster = new MiniDFSCluster.Builder(configuration, folder)
                .format(!folder.exists())
                .nameNodePort(Integer.parseInt(ports[0]))
                .checkDataNodeAddrConfig(true)
                .build();
        cluster.waitActive();
        Files.createFile(Path.of("ready"));
        System.in.read();
        Runtime.getRuntime().halt(0);
    }
}
